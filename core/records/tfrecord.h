// The TFRecord framing. Each record is, in little-endian order: a 64-bit length, the length's
// checksum, the payload, and the payload's checksum.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/file.h"

namespace ladle {

// Caps what one record can make us allocate.
inline constexpr uint64_t kMaxRecordBytes = 1 << 30;

struct RecordEntry {
  static constexpr size_t kHeaderBytes = 12;
  static constexpr size_t kFooterBytes = 4;

  uint64_t offset = 0;    // Of the header.
  uint32_t length = 0;    // Of the payload.
  uint32_t checksum = 0;  // Of the payload, as stored.

  size_t framed_bytes() const { return kHeaderBytes + length + kFooterBytes; }
};

// CRC32C with TFRecord's mask.
uint32_t MaskedChecksum(std::string_view bytes);

// Lists a shard's records, verifying their lengths but not yet their payloads.
absl::StatusOr<std::vector<RecordEntry>> ScanRecords(const File& file);

// Reads a record into `buffer`, verifies both checksums and returns the payload. Fails with
// FAILED_PRECONDITION if the file no longer holds the record that `entry` describes.
absl::StatusOr<std::string_view> ReadRecord(const File& file, const RecordEntry& entry,
                                            std::string& buffer);

}  // namespace ladle
