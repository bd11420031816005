#include "core/formats/tfrecord/framing.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include "core/base/status.h"
#include "core/formats/tfrecord/example_fields.h"
#include "core/formats/tfrecord/packed_index.h"

namespace ladle {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFooterBytes = kTfRecordFramingBytes - kHeaderBytes;

// Below this size it is cheaper to read through records than to make a system call for each.
constexpr size_t kSmallRecordBytes = 8 << 10;
constexpr size_t kScanBlockBytes = 128 << 10;

template <typename Integer>
Integer Load(std::string_view bytes) {
  Integer value = 0;
  std::memcpy(&value, bytes.substr(0, sizeof value).data(), sizeof value);  // NOLINT: not text
  return value;
}

template <typename Integer>
std::string_view BytesOf(const Integer& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::optional<uint64_t> VerifiedLength(std::string_view header) {
  if (MaskedChecksum(header.substr(0, 8)) != Load<uint32_t>(header.substr(8))) return std::nullopt;
  return Load<uint64_t>(header);
}

}  // namespace

uint32_t MaskedChecksum(std::string_view bytes) {
  return std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + 0xa282ead8;
}

std::string FrameRecord(std::string_view payload) {
  const uint64_t length = payload.size();
  return absl::StrCat(BytesOf(length), BytesOf(MaskedChecksum(BytesOf(length))), payload,
                      BytesOf(MaskedChecksum(payload)));
}

bool StartsWithHeader(std::string_view bytes) {
  return bytes.size() >= kHeaderBytes && VerifiedLength(bytes).has_value();
}

absl::Status TfRecordScanner::CheckStart(std::string_view start) const {
  // Too few bytes for a header are a shard that is cut off.
  if (start.size() < kHeaderBytes || StartsWithHeader(start)) return absl::OkStatus();
  return absl::DataLossError("length checksum mismatch, so probably not a TFRecord file");
}

size_t TfRecordScanner::wanted_bytes() const {
  const bool is_small = wanted_offset() > 0 && wanted_offset() - end_ < kSmallRecordBytes;
  return is_small ? kScanBlockBytes : kFooterBytes + kHeaderBytes;
}

uint64_t TfRecordScanner::wanted_offset() const {
  return end_ + (length_ ? kHeaderBytes + *length_ : 0) + partial_.size();
}

absl::Status TfRecordScanner::Feed(uint64_t offset, std::string_view bytes) {
  while (wanted_offset() < offset + bytes.size()) {
    const size_t needed = length_ ? kFooterBytes : kHeaderBytes;
    partial_ += bytes.substr(wanted_offset() - offset, needed - partial_.size());
    if (partial_.size() < needed) break;
    if (length_) {
      entries.push_back({end_, *length_, Load<uint32_t>(partial_)});
      end_ += kHeaderBytes + *length_ + kFooterBytes;
      length_.reset();
    } else {
      const std::optional<uint64_t> length = VerifiedLength(partial_);
      if (!length) return BadRecord("length checksum mismatch");
      if (*length > kMaxRecordBytes) {
        return BadRecord(
            absl::StrCat("the record has ", *length, " bytes; the limit is ", kMaxRecordBytes));
      }
      length_ = *length;
    }
    partial_.clear();
  }
  return absl::OkStatus();
}

absl::Status TfRecordScanner::Finish(uint64_t shard_bytes) {
  if (end_ == shard_bytes) return absl::OkStatus();
  return BadRecord(
      absl::StrCat("the shard is cut off: it ends at byte ", shard_bytes, ", inside this record"));
}

ShardFormat TfRecordFormat(const Storage& storage) {
  const auto index = [storage, packed = std::make_shared<PackedIndexes>(storage)](
                         int, const StoredShard& shard,
                         uint64_t dataset_bytes) -> absl::StatusOr<IndexedShard> {
    LADLE_ASSIGN_OR_RETURN(std::optional<IndexedShard> found, packed->Find(shard));
    if (found) return *std::move(found);
    TfRecordScanner scanner;
    return IndexByScanning(shard, dataset_bytes, storage, scanner);
  };
  const auto fields = [](const RecordEntry& entry, std::string_view record) {
    const std::string_view payload = record.substr(kHeaderBytes, entry.length);
    return MaskedChecksum(payload) == entry.checksum ? FieldsOfExample(payload) : "";
  };
  return {"tfrecord", kTfRecordFramingBytes, index, fields};
}

absl::StatusOr<std::string_view> ReadPayload(const ShardSet& shards, int64_t index,
                                             ReadBuffer& buffer) {
  LADLE_ASSIGN_OR_RETURN(const std::string_view record, shards.ReadUnverified(index, buffer));
  const RecordEntry& entry = shards.EntryOf(index);
  if (VerifiedLength(record) != entry.length ||
      Load<uint32_t>(record.substr(record.size() - kFooterBytes)) != entry.checksum) {
    return shards.Changed(index);
  }
  const std::string_view payload = record.substr(kHeaderBytes, entry.length);
  if (MaskedChecksum(payload) == entry.checksum) return payload;
  return shards.UnlessChanged(index, BadRecord("checksum mismatch"));
}

}  // namespace ladle
