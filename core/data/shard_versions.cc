#include "core/data/shard_versions.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/log/log.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/shared_work.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/checksums.h"
#include "core/storage/file_system.h"

namespace ladle {
namespace {

// Requests spend their time waiting.
constexpr int kMinBucketThreads = 32;

// What a listing leaves open, or cannot tell for want of a right, is asked for shard by shard.
void TakeFromListings(const std::vector<std::string>& paths, FolderLister list,
                      std::vector<FileInfo>& files) {
  std::map<std::string_view, std::vector<size_t>> by_folder;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (IsBucketPath(paths[i])) by_folder[FolderOf(paths[i])].push_back(i);
  }
  for (const auto& [folder, shards] : by_folder) {
    if (shards.size() <= kMinBucketThreads) continue;
    const auto entries = list(std::string(folder)).value_or(std::vector<FolderEntry>());
    for (const size_t i : shards) {
      const std::string_view name = NameOf(paths[i]);
      const auto entry = std::ranges::lower_bound(entries, name, std::less(), &FolderEntry::name);
      if (entry == entries.end() || entry->name != name) continue;
      files[i] = {.path = paths[i],
                  .size = entry->size,
                  .version = entry->version,
                  .checksum = entry->checksum};
    }
  }
}

// Saved runs hold this, so it can never change.
std::string HashWith(std::string_view method, const std::vector<FileInfo>& files) {
  uint64_t hash = 0;
  for (const FileInfo& file : files) {
    if (file.size > 0) hash = Scramble(hash + Hash(absl::StrCat(file.size, " ", file.checksum)));
  }
  return absl::StrCat(method, ":", HashAsText(hash));
}

absl::StatusOr<std::string> ReadChecksum(const FileInfo& info, std::string_view method,
                                         const Storage& storage) {
  LADLE_ASSIGN_OR_RETURN(const auto file, FileSystem::Of(info.path).Open(info.path, storage));
  if (file->version() != info.version) return FileChanged();
  LADLE_ASSIGN_OR_RETURN(std::string checksum,
                         ComputeChecksum(*ReadyForPlans(file, storage), method));
  LADLE_RETURN_IF_ERROR(file->CheckUnchanged());
  return checksum;
}

}  // namespace

int ThreadsFor(const std::vector<std::string>& paths, const Storage& storage) {
  return std::max(storage.index_threads,
                  std::ranges::any_of(paths, IsBucketPath) ? kMinBucketThreads : 1);
}

absl::StatusOr<ShardVersions> VersionsOf(const std::vector<std::string>& paths,
                                         const Storage& storage, FolderLister list) {
  ShardVersions all = {std::vector<FileInfo>(paths.size())};
  TakeFromListings(paths, list, all.files);
  LADLE_RETURN_IF_ERROR(
      InParallel(std::ssize(paths), ThreadsFor(paths, storage), [&](int64_t i) -> absl::Status {
        if (!all.files[i].version.empty()) return absl::OkStatus();
        LADLE_ASSIGN_OR_RETURN(all.files[i], At(paths[i], StatFile(paths[i])));
        all.files[i].path = paths[i];
        return absl::OkStatus();
      }));
  for (const FileInfo& file : all.files) {
    all.hash = Scramble(all.hash + Hash(absl::StrCat(AbsolutePath(file.path), "\n", file.version)));
    all.total_bytes += file.size;
  }
  return all;
}

absl::StatusOr<std::string> HashOfKeptChecksums(const ShardVersions& versions) {
  LADLE_ASSIGN_OR_RETURN(const std::string method, KeptChecksumMethod(versions.files));
  return method.empty() ? "" : HashWith(method, versions.files);
}

absl::StatusOr<std::string> HashOfFiles(const ShardVersions& versions, std::string_view method,
                                        const Storage& storage) {
  LADLE_ASSIGN_OR_RETURN(std::string kept, HashOfKeptChecksums(versions));
  if (MethodOf(kept) == method) return kept;
  std::vector<FileInfo> files = versions.files;
  const Cache cache = files.size() > kMaxLocalIndexes ? SharedIfAny(storage.cache) : storage.cache;
  const auto subject_of = [&](int64_t i) {
    return absl::StrCat(AbsolutePath(files[i].path), "\nchecksum\n", method);
  };
  const auto attempt = [&](int64_t i, MayRead may_read) -> absl::StatusOr<bool> {
    const Cache::Key key = {"index1", subject_of(i), files[i].version};
    if (std::optional<std::string> cached = cache.Load(key)) {
      files[i].checksum = *std::move(cached);
      return true;
    }
    if (may_read == MayRead::kNo) return false;
    LOG_EVERY_N_SEC(INFO, 30) << "reading " << files[i].path << " and the files beside it, to tell "
                              << "whether they are those that a saved run began with";
    LADLE_ASSIGN_OR_RETURN(files[i].checksum,
                           At(files[i].path, ReadChecksum(files[i], method, storage)));
    cache.Store(key, files[i].checksum);
    return true;
  };
  LADLE_RETURN_IF_ERROR(ShareWork(storage, ThreadsFor({files.at(0).path}, storage),
                                  std::ssize(files), subject_of, attempt));
  return HashWith(method, files);
}

std::string_view MethodOf(std::string_view hash) {
  const size_t colon = hash.find(':');
  return colon == std::string_view::npos ? "" : hash.substr(0, colon);
}

}  // namespace ladle
