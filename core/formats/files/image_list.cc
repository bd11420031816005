#include "core/formats/files/image_list.h"

#include <libdeflate.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/log/log.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/data/reader.h"
#include "core/storage/file_system.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

constexpr double kLogSeconds = 5;

// The cached index is these, exactly as they lie in memory.
struct KnownFile {
  uint64_t stamp = 0;
  uint64_t checksum = 0;
};

uint64_t StampOf(const ImageFile& file, std::span<const uint64_t> folder_hashes) {
  return Scramble(Scramble(folder_hashes[file.origin] + Hash(file.name)) + Hash(file.version));
}

// A listing tells of a thousand objects for the price of asking about one.
absl::Status StatObjects(ImageList& list, int threads) {
  std::map<std::string, std::vector<ImageFile*>> by_folder;
  for (ImageFile& file : list.files) {
    const ImageOrigin& origin = list.origins[file.origin];
    if (origin.archive || !file.version.empty()) continue;
    if (FileSystem::Of(origin.folder.empty() ? file.name : origin.folder).is_remote()) {
      by_folder[std::string(FolderOf(list.PathOf(file)))].push_back(&file);
    }
  }
  const std::vector<std::pair<std::string, std::vector<ImageFile*>>> folders(by_folder.begin(),
                                                                             by_folder.end());
  return InParallel(std::ssize(folders), threads, [&](int64_t i) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, ListFolder(folders[i].first));
    for (ImageFile* file : folders[i].second) {
      const std::string_view name = NameOf(file->name);
      const auto entry = std::ranges::lower_bound(entries, name, {}, &FolderEntry::name);
      if (entry == entries.end() || entry->name != name) continue;
      file->extent.bytes = entry->size;
      file->version = entry->version;
    }
    return absl::OkStatus();
  });
}

absl::Status Checksum(const ImageList& list, ImageFile& file, const Storage& storage) {
  // Reading it as a record will refuse it.
  if (file.extent.bytes > kMaxRecordBytes) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(const std::shared_ptr<const File> opened, list.Open(file, storage));
  const auto content = std::make_unique_for_overwrite<char[]>(file.extent.bytes);
  LADLE_ASSIGN_OR_RETURN(const size_t count, opened->ReadAt(0, {content.get(), file.extent.bytes}));
  file.extent.checksum = libdeflate_crc32(0, content.get(), count);
  return absl::OkStatus();
}

}  // namespace

std::string ImageList::PathOf(const ImageFile& file) const {
  const ImageOrigin& origin = origins[file.origin];
  if (origin.archive) return absl::StrCat(origin.archive->path(), "@/", file.name);
  return IsBucketPath(origin.folder) ? ResolvePath(origin.folder, file.name)
                                     : JoinPath(origin.folder, file.name);
}

std::string ImageList::PlaceOf(const ImageFile& file) const {
  const std::string& map = origins[file.origin].map_path;
  return map.empty() ? PathOf(file) : absl::StrCat(map, ", line ", file.line, ": ", PathOf(file));
}

absl::StatusOr<std::shared_ptr<const File>> ImageList::Open(const ImageFile& file,
                                                            const Storage& storage) const {
  std::string path = PathOf(file);
  const FileSystem& system = FileSystem::Of(path);
  if (!system.is_remote()) return system.Open(std::move(path), storage);
  return File::OfObject({std::move(path), file.extent.bytes, file.version}, storage);
}

std::string VersionToKeep(std::string_view path, std::string version) {
  if (FileSystem::Of(path).is_remote()) return version;
  const uint64_t hash = Hash(version);
  return {reinterpret_cast<const char*>(&hash), sizeof hash};
}

absl::Status StatImages(ImageList& list, int threads) {
  LADLE_RETURN_IF_ERROR(StatObjects(list, threads));
  return InParallel(std::ssize(list.files), threads, [&](int64_t i) -> absl::Status {
    ImageFile& file = list.files[i];
    if (list.origins[file.origin].archive || !file.version.empty()) return absl::OkStatus();
    const std::string path = list.PathOf(file);
    absl::StatusOr<FileInfo> info = StatFile(path);
    if (!info.ok()) {
      const bool is_utf8 = AsUtf8(file.name) == file.name;
      return At(
          list.PlaceOf(file),
          WithMessage(info.status(),
                      absl::StrCat(info.status().message(),
                                   is_utf8 || file.line == 0 ? "" : "; save the list as UTF-8")));
    }
    file.extent.bytes = info->size;
    file.version = VersionToKeep(path, std::move(info->version));
    return absl::OkStatus();
  });
}

absl::Status ChecksumImages(ImageList& list, const Cache::Key& key, const Storage& storage) {
  const std::string cached = storage.cache.Load(key).value_or("");
  std::vector<KnownFile> known(cached.size() / sizeof(KnownFile));
  std::ranges::copy_n(cached.data(), known.size() * sizeof(KnownFile),
                      reinterpret_cast<char*>(known.data()));
  std::vector<uint64_t> folder_hashes;
  folder_hashes.reserve(list.origins.size());
  for (const ImageOrigin& origin : list.origins) {
    folder_hashes.push_back(Hash(origin.folder.empty() ? "" : AbsolutePath(origin.folder)));
  }

  // Usually nothing has changed, and each file is where it was in the list.
  absl::flat_hash_map<uint64_t, uint32_t> by_stamp;
  std::vector<KnownFile> current(list.files.size());
  std::vector<size_t> unknown;
  for (size_t i = 0; i < list.files.size(); ++i) {
    if (list.origins[list.files[i].origin].archive) continue;
    const uint64_t stamp = current[i].stamp = StampOf(list.files[i], folder_hashes);
    if (i < known.size() && known[i].stamp == stamp) {
      list.files[i].extent.checksum = known[i].checksum;
      continue;
    }
    if (by_stamp.empty()) {
      for (const KnownFile& file : known) by_stamp.emplace(file.stamp, file.checksum);
    }
    if (const auto found = by_stamp.find(stamp); found != by_stamp.end()) {
      list.files[i].extent.checksum = found->second;
    } else {
      unknown.push_back(i);
    }
  }
  if (unknown.empty()) return absl::OkStatus();

  const Stopwatch stopwatch;
  std::atomic<int> logged = 0;
  LADLE_RETURN_IF_ERROR(InParallel(std::ssize(unknown), storage.index_threads, [&](int64_t i) {
    const int due = static_cast<int>(stopwatch.Elapsed() / kLogSeconds);
    LOG_IF(INFO, due > logged && logged.exchange(due) < due)
        << "indexed " << i << " of " << unknown.size() << " new image files";
    ImageFile& file = list.files[unknown[i]];
    const absl::Status status = Checksum(list, file, storage);
    return status.ok() ? status : At(list.PlaceOf(file), status);
  }));
  for (size_t i = 0; i < current.size(); ++i) current[i].checksum = list.files[i].extent.checksum;
  storage.cache.Store(
      key, {reinterpret_cast<const char*>(current.data()), current.size() * sizeof(KnownFile)});
  return absl::OkStatus();
}

}  // namespace ladle
