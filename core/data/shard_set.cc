#include "core/data/shard_set.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <numeric>

#include "absl/log/log.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/file_system.h"

namespace ladle {
namespace {

// Requests spend their time waiting.
constexpr int kMinBucketThreads = 32;

absl::StatusOr<StoredShard> OpenStored(const std::string& path, const Storage& storage) {
  const FileSystem& system = FileSystem::Of(path);
  // Each record is compared with its entry, which notices a change without a second request.
  LADLE_ASSIGN_OR_RETURN(const auto file, system.Open(path, storage, Recheck::kOnlyAfterErrors));
  return StoredShard{file, ReadyForPlans(file, storage)};
}

int ThreadsFor(const std::vector<std::string>& paths, const Storage& storage) {
  const auto is_remote = [](const std::string& path) { return FileSystem::Of(path).is_remote(); };
  return std::max(storage.index_threads,
                  std::ranges::any_of(paths, is_remote) ? kMinBucketThreads : 1);
}

uint64_t AddToHash(uint64_t hash, const FileInfo& file) {
  return Scramble(hash + Hash(absl::StrCat(file.path, "\n", file.version)));
}

std::string Loss(const std::string& path, const IndexedShard& shard, size_t framing_bytes,
                 std::string_view remedy) {
  const size_t sound = shard.entries.size();
  const uint64_t end =
      sound == 0 ? 0 : shard.entries.back().offset + shard.entries.back().length + framing_bytes;
  return absl::StrCat(path, ", record ", sound, ", byte ", end, ": ", shard.damage.message(), "; ",
                      remedy, " the ", sound, sound == 1 ? " record" : " records", " before it");
}

}  // namespace

absl::StatusOr<ShardSet> ShardSet::Open(const std::vector<std::string>& paths,
                                        const ShardFormat& format, const Storage& storage,
                                        OnShardDamage on_damage) {
  const int threads = ThreadsFor(paths, storage);
  // All are opened first, since how each is indexed and cached depends on the size of the whole.
  std::vector<StoredShard> stored(paths.size());
  LADLE_RETURN_IF_ERROR(InParallel(std::ssize(paths), threads, [&](int64_t i) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(stored[i], At(paths[i], OpenStored(paths[i], storage)));
    return absl::OkStatus();
  }));
  uint64_t total_bytes = 0;
  for (const StoredShard& shard : stored) total_bytes += shard.direct->size();

  ShardSet set(format.framing_bytes, storage.cache);
  set.shards_.resize(paths.size());
  LADLE_RETURN_IF_ERROR(InParallel(std::ssize(paths), threads, [&](int64_t i) -> absl::Status {
    IndexedShard& shard = set.shards_[i];
    LADLE_ASSIGN_OR_RETURN(shard, At(paths[i], format.index(i, stored[i], total_bytes)));
    if (shard.damage.ok() || on_damage == OnShardDamage::kKeepStart) return absl::OkStatus();
    return absl::DataLossError(
        Loss(paths[i], shard, format.framing_bytes, "set accept_cut_off_shards to use"));
  }));

  Manifest& manifest = set.manifest_;
  for (size_t i = 0; Shard& shard : set.shards_) {
    const FileInfo& info = stored[i++].direct->info();
    shard.path = info.path;
    shard.first_record = manifest.num_records;
    if (shard.needs_cache && !storage.cache.blocks()->HoldsEverything()) {
      return absl::DataLossError(absl::StrCat(
          shard.path,
          ": compressed as one piece, so it can be read only through a cache that holds "
          "all the data; raise --cache-bytes, or unpack it or compress it again with gzip"));
    }
    if (!shard.damage.ok()) {
      set.losses_.push_back(Loss(shard.path, shard, format.framing_bytes, "using only"));
    }
    LOG_IF(WARNING, shard.damage.ok() && shard.entries.empty()) << shard.path << " is empty";
    for (const RecordEntry& entry : shard.entries) {
      manifest.records_hash = Scramble(manifest.records_hash + entry.digest());
    }
    manifest.files_hash = AddToHash(manifest.files_hash, info);
    manifest.num_records += manifest.shard_sizes.emplace_back(shard.entries.size());
    manifest.containers.push_back({AbsolutePath(shard.path), shard.file->size()});
  }
  return set;
}

absl::StatusOr<uint64_t> ShardSet::FilesHashNow(const std::vector<std::string>& paths,
                                                const Storage& storage) {
  // Opening them would take descriptors from the shards that are being served.
  std::vector<FileInfo> files(paths.size());
  LADLE_RETURN_IF_ERROR(
      InParallel(std::ssize(paths), ThreadsFor(paths, storage), [&](int64_t i) -> absl::Status {
        LADLE_ASSIGN_OR_RETURN(files[i], StatFile(paths[i]));
        return absl::OkStatus();
      }));
  return std::accumulate(files.begin(), files.end(), uint64_t{0}, AddToHash);
}

uint64_t ShardSet::HashOfChecksums() const {
  uint64_t hash = 0;
  for (const Shard& shard : shards_) {
    // The 1 makes records whose checksum is 0 count.
    for (const RecordEntry& entry : shard.entries) hash = Scramble(hash + entry.checksum + 1);
  }
  return hash;
}

const ShardSet::Shard& ShardSet::ShardOf(int64_t index) const {
  return *std::prev(std::ranges::upper_bound(shards_, index, {}, &Shard::first_record));
}

const RecordEntry& ShardSet::EntryOf(int64_t index) const {
  const Shard& shard = ShardOf(index);
  return shard.entries[index - shard.first_record];
}

Reader::Extent ShardSet::ExtentOf(int64_t index) const {
  const Shard& shard = ShardOf(index);
  const RecordEntry& entry = shard.entries[index - shard.first_record];
  return {static_cast<int>(&shard - shards_.data()), entry.offset, entry.length + framing_bytes_,
          entry.digest()};
}

Reader::Location ShardSet::Locate(int64_t index) const {
  const Shard& shard = ShardOf(index);
  return {shard.path, index - shard.first_record, EntryOf(index).offset};
}

absl::StatusOr<std::string_view> ShardSet::ReadUnverified(int64_t index, ReadBuffer& buffer) const {
  const Reader::Extent extent = ExtentOf(index);
  const absl::Span<char> bytes = buffer.Reset(extent.bytes);
  const absl::StatusOr<size_t> count = shards_[extent.container].file->ReadAt(extent.offset, bytes);
  if (!count.ok() && count.status() != FileChanged()) return count.status();
  if (!count.ok() || *count < bytes.size()) return Changed(index);
  return std::string_view(bytes.data(), bytes.size());
}

absl::StatusOr<std::string_view> ShardSet::ReadByCrc32c(int64_t index, ReadBuffer& buffer) const {
  LADLE_ASSIGN_OR_RETURN(const std::string_view bytes, ReadUnverified(index, buffer));
  if (crc32c::Crc32c(bytes.data(), bytes.size()) != EntryOf(index).checksum) return Changed(index);
  return bytes;
}

absl::Status ShardSet::Changed(int64_t index) const {
  // On a file system with coarse times, the cached index could otherwise outlive a restart.
  cache_.Remove(ShardOf(index).index_key);
  return FileChanged();
}

absl::Status ShardSet::UnlessChanged(int64_t index, const absl::Status& fault) const {
  const absl::Status same = FileOf(index).CheckUnchanged();
  if (same == FileChanged()) return Changed(index);
  return same.ok() ? fault : same;
}

void ShardSet::Prefetch(int64_t index) const {
  const Reader::Extent extent = ExtentOf(index);
  shards_[extent.container].file->Prefetch(extent.offset, extent.bytes);
}

bool ShardReader::HasSameFiles(const std::vector<std::string>& shards,
                               const std::set<std::string>& class_lists,
                               const Storage& storage) const {
  const absl::StatusOr<uint64_t> files = ShardSet::FilesHashNow(shards, storage);
  const absl::StatusOr<ClassNames> classes = JoinClassLists(class_lists);
  return files.ok() && *files == shards_.manifest().files_hash && classes.ok() &&
         *classes == declarations_.class_names;
}

}  // namespace ladle
