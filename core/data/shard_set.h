#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/reader.h"

namespace ladle {

// One record's part of a shard's index. Cached indexes are these, exactly as they lie in memory.
struct RecordEntry {
  uint64_t offset = 0;
  // Without the format's framing.
  uint32_t length = 0;
  uint32_t checksum = 0;

  // Stands for the record's content, wherever it lies.
  uint64_t digest() const { return uint64_t{length} << 32 | checksum; }
};

// A shard's bytes as they are stored. For a local file, the two are one.
struct StoredShard {
  std::shared_ptr<const File> direct;
  std::shared_ptr<const File> cached;
};

struct IndexedShard {
  // What the entries' offsets refer to: the shard itself, or its content once it is decompressed.
  std::shared_ptr<const File> file;
  std::vector<RecordEntry> entries = {};
  // Where the index is cached, so that it can be removed if it turns out to be stale.
  Cache::Key index_key = {};
  // Why no record can be found after the last entry, though the shard goes on or should.
  absl::Status damage = {};
  // Whether reaching a record takes so much decompression that all the data must stay in the cache.
  bool needs_cache = false;
};

// What a ShardSet has to know of a format.
struct ShardFormat {
  // What each record takes besides its entry's `length`.
  size_t framing_bytes = 0;
  // Is called for several shards at once. `dataset_bytes` is the stored size of all the shards.
  // Errors do not name the shard.
  std::function<absl::StatusOr<IndexedShard>(int number, const StoredShard&,
                                             uint64_t dataset_bytes)>
      index;
};

// What to do with a shard that is cut off, or whose framing is lost, after its start.
enum class OnShardDamage { kFail, kKeepStart };

// The stored bytes of the records of several shards, numbered from 0. Thread-safe. Errors of
// reading do not name the place.
class ShardSet {
 public:
  static absl::StatusOr<ShardSet> Open(const std::vector<std::string>& paths,
                                       const ShardFormat& format, const Storage& storage,
                                       OnShardDamage on_damage = OnShardDamage::kFail);

  // Its `records_hash` depends on neither the files' names nor where the shards end.
  const Manifest& manifest() const { return manifest_; }
  // A `records_hash` for formats whose entries' lengths depend on where or how a record is stored.
  uint64_t HashOfChecksums() const;
  // The `files_hash` that Open() would find now.
  static absl::StatusOr<uint64_t> FilesHashNow(const std::vector<std::string>& paths,
                                               const Storage& storage);
  // Where and why each shard of which only the start was kept ends.
  const std::vector<std::string>& losses() const { return losses_; }

  // The record's bytes with their framing, in `buffer`. The caller has to verify them.
  absl::StatusOr<std::string_view> ReadUnverified(int64_t index, ReadBuffer& buffer) const;
  // For formats without checksums, whose entries hold the CRC-32C that indexing found.
  absl::StatusOr<std::string_view> ReadByCrc32c(int64_t index, ReadBuffer& buffer) const;
  // The error for a record that is not what its entry describes. Drops the cached index.
  absl::Status Changed(int64_t index) const;
  // For a record that fails its own checksum: `fault`, unless its shard is being overwritten. Such
  // a record is not bad, and skipping it would change the batch.
  absl::Status UnlessChanged(int64_t index, const absl::Status& fault) const;
  void Prefetch(int64_t index) const;

  const File& FileOf(int64_t index) const { return *ShardOf(index).file; }
  const RecordEntry& EntryOf(int64_t index) const;
  // Its `container` is the shard's place among the paths.
  Reader::Extent ExtentOf(int64_t index) const;
  Reader::Location Locate(int64_t index) const;

 private:
  struct Shard : IndexedShard {
    std::string path;
    int64_t first_record = 0;
  };

  ShardSet(size_t framing_bytes, Cache cache)
      : framing_bytes_(framing_bytes), cache_(std::move(cache)) {}

  const Shard& ShardOf(int64_t index) const;

  size_t framing_bytes_;
  Cache cache_;
  std::vector<Shard> shards_;
  Manifest manifest_;
  std::vector<std::string> losses_;
};

// A reader that leaves its format only Read() to write.
class ShardReader : public Reader {
 public:
  void Prefetch(int64_t index) const override { shards_.Prefetch(index); }
  Extent ExtentOf(int64_t index) const override { return shards_.ExtentOf(index); }
  Location Locate(int64_t index) const override { return shards_.Locate(index); }

 protected:
  explicit ShardReader(ShardSet shards) : shards_(std::move(shards)) {
    manifest_ = shards_.manifest();
    declarations_.warnings = shards_.losses();
  }

  // For IsCurrent(): whether these are its shards, unchanged, and give the same class names.
  bool HasSameFiles(const std::vector<std::string>& shards,
                    const std::set<std::string>& class_lists, const Storage& storage) const;

  const ShardSet shards_;
};

}  // namespace ladle
