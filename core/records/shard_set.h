#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/records/tfrecord.h"
#include "core/storage/cache.h"
#include "core/storage/file.h"
#include "core/storage/options.h"

namespace ladle {

// The records of several shards, numbered from 0 and readable in any order. Thread-safe.
class ShardSet {
 public:
  // Takes each shard's index from the cache, or builds and stores it.
  static absl::StatusOr<ShardSet> Open(const std::vector<std::string>& paths,
                                       const StorageOptions& options);

  int64_t num_records() const { return num_records_; }
  std::vector<int64_t> ShardSizes() const;
  // Depends on the records and their order, not on file names or where shards end.
  uint64_t records_hash() const { return records_hash_; }

  // The verified payload, in `buffer`. Errors need Place() before them.
  absl::StatusOr<std::string_view> Read(int64_t record, std::string& buffer) const;
  void Prefetch(int64_t record) const;
  struct Location {
    std::string shard;
    int64_t record_in_shard;
    uint64_t byte_offset;
  };
  Location Locate(int64_t record) const;
  // "path, record 817, byte 90112", counting records within the shard.
  std::string Place(int64_t record) const;

  int num_shards() const { return static_cast<int>(shards_.size()); }
  const File& file(int shard) const { return *shards_[shard].file; }
  struct ShardEntry {
    int shard = 0;
    RecordEntry entry;
  };
  ShardEntry EntryOf(int64_t record) const;

 private:
  struct Shard {
    std::shared_ptr<const File> file;
    std::vector<RecordEntry> entries;
    int64_t first_record = 0;
  };

  explicit ShardSet(Cache cache) : cache_(std::move(cache)) {}

  static absl::StatusOr<Shard> OpenShard(const std::string& path, const StorageOptions& options);
  const Shard& ShardOf(int64_t record) const;

  Cache cache_;
  std::vector<Shard> shards_;
  int64_t num_records_ = 0;
  uint64_t records_hash_ = 0;
};

}  // namespace ladle
