// Indexes a shard whose records can be found only by going through it, as in TFRecord and tar. The
// shard may be compressed with GZIP or ZLIB, and may lie in a bucket.

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/shard_set.h"

namespace ladle {

// Lists a shard's records from the pieces that it is fed. Faults in the framing are BadRecord(),
// and lie in the record after the last entry.
class RecordScanner {
 public:
  virtual ~RecordScanner() = default;

  // Sets this format's cached indexes apart from those of another that is tried on the same file.
  virtual std::string_view format() const = 0;
  // Whether a shard's first bytes, which may be too few to tell, are surely of this format.
  virtual bool IsStart(std::string_view start) const = 0;
  // Fails with the format's own words if they are surely not.
  virtual absl::Status CheckStart(std::string_view start) const = 0;

  // The next byte that matters, and how many are worth reading from there.
  virtual uint64_t wanted_offset() const = 0;
  virtual size_t wanted_bytes() const = 0;
  // `bytes` lie at `offset`, which is at most wanted_offset().
  virtual absl::Status Feed(uint64_t offset, std::string_view bytes) = 0;
  // After the last piece.
  virtual absl::Status Finish(uint64_t shard_bytes) = 0;

  // The whole records so far.
  std::vector<RecordEntry> entries;
};

// Takes the index from the cache, or builds and stores it. Suits ShardFormat::index.
absl::StatusOr<IndexedShard> IndexByScanning(const StoredShard& shard, uint64_t dataset_bytes,
                                             const Storage& storage, RecordScanner& scanner);

}  // namespace ladle
