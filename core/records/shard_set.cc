#include "core/records/shard_set.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include "absl/log/log.h"
#include "core/base/random.h"
#include "core/base/status.h"

namespace ladle {
namespace {

// The cached index is the entries exactly as they lie in memory.
static_assert(sizeof(RecordEntry) == 16);

Cache::Key IndexKey(const File& file) {
  std::error_code ignored;
  return {.kind = "index1",
          .subject = std::filesystem::absolute(file.path(), ignored),
          .version = file.version()};
}

}  // namespace

absl::StatusOr<ShardSet::Shard> ShardSet::OpenShard(const std::string& path,
                                                    const StorageOptions& options) {
  Shard shard;
  LADLE_ASSIGN_OR_RETURN(shard.file, At(path, File::Open(path, options.descriptors)));
  if (shard.file->size() == 0) {
    LOG(WARNING) << path << " is empty";
    return shard;
  }
  const Cache::Key key = IndexKey(*shard.file);
  if (const auto cached = options.cache.Load(key)) {
    shard.entries.resize(cached->size() / sizeof(RecordEntry));
    std::memcpy(shard.entries.data(), cached->data(), shard.entries.size() * sizeof(RecordEntry));
    return shard;
  }
  auto entries = ScanRecords(*shard.file);
  if (!entries.ok()) {
    return WithMessage(entries.status(), absl::StrCat(path, ", ", entries.status().message()));
  }
  shard.entries = *std::move(entries);
  options.cache.Store(key, {reinterpret_cast<const char*>(shard.entries.data()),
                            shard.entries.size() * sizeof(RecordEntry)});
  return shard;
}

absl::StatusOr<ShardSet> ShardSet::Open(const std::vector<std::string>& paths,
                                        const StorageOptions& options) {
  std::vector<absl::StatusOr<Shard>> opened(paths.size());
  std::atomic<size_t> next = 0;
  {
    std::vector<std::jthread> threads(std::min<size_t>(options.index_threads, paths.size()));
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (size_t i = next++; i < paths.size(); i = next++) {
          opened[i] = OpenShard(paths[i], options);
          if (!opened[i].ok()) next = paths.size();
        }
      });
    }
  }

  ShardSet set(options.cache);
  for (absl::StatusOr<Shard>& shard : opened) {
    LADLE_RETURN_IF_ERROR(shard.status());
    shard->first_record = set.num_records_;
    set.num_records_ += std::ssize(shard->entries);
    for (const RecordEntry& entry : shard->entries) {
      set.records_hash_ =
          Scramble(set.records_hash_ + (uint64_t{entry.length} << 32 | entry.checksum));
    }
    set.shards_.push_back(*std::move(shard));
  }
  return set;
}

std::vector<int64_t> ShardSet::ShardSizes() const {
  std::vector<int64_t> sizes;
  sizes.reserve(shards_.size());
  for (const Shard& shard : shards_) sizes.push_back(std::ssize(shard.entries));
  return sizes;
}

const ShardSet::Shard& ShardSet::ShardOf(int64_t record) const {
  return *std::prev(std::ranges::upper_bound(shards_, record, {}, &Shard::first_record));
}

ShardSet::ShardEntry ShardSet::EntryOf(int64_t record) const {
  const Shard& shard = ShardOf(record);
  return {static_cast<int>(&shard - shards_.data()), shard.entries[record - shard.first_record]};
}

absl::StatusOr<std::string_view> ShardSet::Read(int64_t record, std::string& buffer) const {
  const Shard& shard = ShardOf(record);
  auto payload = ReadRecord(*shard.file, shard.entries[record - shard.first_record], buffer);
  if (absl::IsFailedPrecondition(payload.status())) {
    // On a file system with coarse times, the cached index could otherwise outlive a restart.
    cache_.Remove(IndexKey(*shard.file));
    return absl::DataLossError(payload.status().message());
  }
  return payload;
}

void ShardSet::Prefetch(int64_t record) const {
  const Shard& shard = ShardOf(record);
  const RecordEntry& entry = shard.entries[record - shard.first_record];
  shard.file->Prefetch(entry.offset, entry.framed_bytes());
}

ShardSet::Location ShardSet::Locate(int64_t record) const {
  const Shard& shard = ShardOf(record);
  const int64_t within = record - shard.first_record;
  return {shard.file->path(), within, shard.entries[within].offset};
}

std::string ShardSet::Place(int64_t record) const {
  const Location at = Locate(record);
  return absl::StrCat(at.shard, ", record ", at.record_in_shard, ", byte ", at.byte_offset);
}

}  // namespace ladle
