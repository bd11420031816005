// The TFRecord framing. Each record is, in little-endian order: a 64-bit length, the length's
// checksum, the payload, and the payload's checksum.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/data/shard_index.h"

namespace ladle {

inline constexpr size_t kTfRecordFramingBytes = 16;

// CRC32C with TFRecord's mask.
uint32_t MaskedChecksum(std::string_view bytes);

// The payload as a shard stores it.
std::string FrameRecord(std::string_view payload);

// Whether the bytes start with a record's length and its checksum.
bool StartsWithHeader(std::string_view bytes);

// Verifies the records' lengths, but skips their payloads.
class TfRecordScanner final : public RecordScanner {
 public:
  std::string_view format() const override { return ""; }
  bool IsStart(std::string_view start) const override { return StartsWithHeader(start); }
  absl::Status CheckStart(std::string_view start) const override;
  uint64_t wanted_offset() const override;
  size_t wanted_bytes() const override;
  absl::Status Feed(uint64_t offset, std::string_view bytes) override;
  absl::Status Finish(uint64_t shard_bytes) override;

 private:
  // Where the whole records end.
  uint64_t end_ = 0;
  // Of the next record, once its header has been read.
  std::optional<uint32_t> length_;
  // The start of the header or footer that comes next.
  std::string partial_;
};

ShardFormat TfRecordFormat(const Storage& storage);

// Reads a record into `buffer`, verifies both checksums and returns the payload.
absl::StatusOr<std::string_view> ReadPayload(const ShardSet& shards, int64_t index,
                                             ReadBuffer& buffer);

}  // namespace ladle
