// The index that `ladle pack` leaves beside a set of shards, so that no server has to read them to
// start. Its name is hidden, which keeps it out of every glob that is meant for the shards.
//
// It is a mark, the number of shards, a PackedShard for each, and then each record's length and
// checksum. Users keep these files, so the layout can never change.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/data/shard_set.h"

namespace ladle {

struct PackedShard {
  // Where its records lie in the index, how many they are, and the hash of those bytes.
  uint64_t offset = 0;
  uint64_t records = 0;
  uint64_t hash = 0;
};

struct PackedRecord {
  // `framed` is what FrameRecord() gave.
  static PackedRecord Of(std::string_view framed);

  uint32_t length = 0;
  uint32_t checksum = 0;
};

// .train.index for the set `train`.
std::string PackedIndexName(std::string_view set);
std::string MakePackedIndex(const std::vector<std::vector<PackedRecord>>& shards);

// Finds shards' entries in such files, opening each once. Thread-safe.
class PackedIndexes {
 public:
  explicit PackedIndexes(Storage storage) : storage_(std::move(storage)) {}

  // Nothing if the shard has no such index, or one that is damaged or plainly of other data. Fails
  // only if storage is unavailable.
  absl::StatusOr<std::optional<IndexedShard>> Find(const StoredShard& shard);

 private:
  struct Index {
    std::shared_ptr<const File> file;
    std::vector<PackedShard> shards;
  };

  absl::StatusOr<const Index*> Open(const std::string& path);

  const Storage storage_;
  absl::Mutex mu_;
  std::map<std::string, Index> indexes_ ABSL_GUARDED_BY(mu_);
};

}  // namespace ladle
