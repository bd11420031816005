// Makes the records of a file whose chunks each hold several of them readable one at a time.
//
// Such a file is presented as another, which is all its records one after another. Records of an
// uncompressed chunk are read from it in place. A compressed chunk can only be decoded whole, so
// what it decodes to goes through the block cache, as the content of a GZIP shard does.

#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/data/shard_set.h"

namespace ladle {

// Whether several of the entries that a ChunkScanner made are of one chunk.
bool HasGroups(const IndexedShard& by_chunks);

struct UngroupedShard {
  // Each entry is of one record, and has the CRC-32C of its bytes.
  IndexedShard shard;
  // The most that a read has to decompress if the cache does not have its record.
  uint64_t largest_group_bytes = 0;
};

// Takes the records' entries from the cache, or decodes every chunk to find them. A damaged chunk
// ends the shard. `dataset_bytes` is the stored size of all the shards.
absl::StatusOr<UngroupedShard> Ungroup(const StoredShard& stored, const IndexedShard& by_chunks,
                                       uint64_t dataset_bytes, const Storage& storage);

}  // namespace ladle
