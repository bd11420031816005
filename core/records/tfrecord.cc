#include "core/records/tfrecord.h"

#include <crc32c/crc32c.h>

#include <bit>
#include <cstring>
#include <optional>

#include "core/base/status.h"

namespace ladle {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kHeaderBytes = RecordEntry::kHeaderBytes;
constexpr size_t kFooterBytes = RecordEntry::kFooterBytes;

// Below this size it is cheaper to read through records than to make a system call for each.
constexpr size_t kSmallRecordBytes = 8 << 10;
constexpr size_t kScanBlockBytes = 128 << 10;
constexpr size_t kKeptBufferBytes = 16 << 20;

template <typename Integer>
Integer Load(std::string_view bytes) {
  Integer value = 0;
  std::memcpy(&value, bytes.substr(0, sizeof value).data(), sizeof value);  // NOLINT: not text
  return value;
}

std::optional<uint64_t> VerifiedLength(std::string_view header) {
  if (MaskedChecksum(header.substr(0, 8)) != Load<uint32_t>(header.substr(8))) return std::nullopt;
  return Load<uint64_t>(header);
}

absl::Status NotTfRecord(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) {
    return absl::DataLossError("the shard is gzip-compressed; unpack it with gunzip");
  }
  return absl::DataLossError(
      absl::StrCat("length checksum mismatch, so probably not a TFRecord file; it starts with ",
                   Quoted(start.substr(0, 32))));
}

// Serves small reads at rising offsets from as few system calls as it can.
class Scanner {
 public:
  explicit Scanner(const File& file) : file_(file) {}

  // The bytes from `offset` on: at least `needed` unless the file ends first.
  absl::StatusOr<std::string_view> Peek(uint64_t offset, size_t needed, size_t wanted) {
    if (offset + needed > start_ + block_.size()) {
      block_.resize(wanted);
      LADLE_ASSIGN_OR_RETURN(const size_t count, file_.ReadAt(offset, absl::MakeSpan(block_)));
      block_.resize(count);
      start_ = offset;
    }
    return std::string_view(block_).substr(offset - start_);
  }

 private:
  const File& file_;
  std::string block_;
  uint64_t start_ = 0;
};

absl::StatusOr<RecordEntry> ScanOne(Scanner& scanner, uint64_t offset, uint64_t file_bytes) {
  const auto cut_off = [&] {
    return absl::DataLossError(
        absl::StrCat("the shard is cut off: it ends at byte ", file_bytes, ", inside this record"));
  };
  LADLE_ASSIGN_OR_RETURN(const std::string_view header, scanner.Peek(offset, kHeaderBytes, 64));
  if (header.size() < kHeaderBytes) return cut_off();
  const std::optional<uint64_t> length = VerifiedLength(header);
  if (!length) {
    return offset == 0 ? NotTfRecord(header) : absl::DataLossError("length checksum mismatch");
  }
  if (*length > kMaxRecordBytes) {
    return absl::DataLossError(
        absl::StrCat("the record has ", *length, " bytes; the limit is ", kMaxRecordBytes));
  }
  const size_t wanted = *length < kSmallRecordBytes ? kScanBlockBytes : kFooterBytes + kHeaderBytes;
  LADLE_ASSIGN_OR_RETURN(const std::string_view footer,
                         scanner.Peek(offset + kHeaderBytes + *length, kFooterBytes, wanted));
  if (footer.size() < kFooterBytes) return cut_off();
  return RecordEntry{offset, static_cast<uint32_t>(*length), Load<uint32_t>(footer)};
}

}  // namespace

uint32_t MaskedChecksum(std::string_view bytes) {
  return std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + 0xa282ead8;
}

absl::StatusOr<std::vector<RecordEntry>> ScanRecords(const File& file) {
  std::vector<RecordEntry> entries;
  Scanner scanner(file);
  for (uint64_t offset = 0; offset < file.size(); offset += entries.back().framed_bytes()) {
    const absl::StatusOr<RecordEntry> entry = ScanOne(scanner, offset, file.size());
    if (!entry.ok()) {
      return At(absl::StrCat("record ", entries.size(), ", byte ", offset), entry.status());
    }
    entries.push_back(*entry);
  }
  entries.shrink_to_fit();
  return entries;
}

absl::StatusOr<std::string_view> ReadRecord(const File& file, const RecordEntry& entry,
                                            std::string& buffer) {
  const size_t size = entry.framed_bytes();
  if (buffer.size() > kKeptBufferBytes && size < buffer.size() / 4) std::string().swap(buffer);
  if (buffer.size() < size) buffer.resize(size);
  LADLE_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(entry.offset, {buffer.data(), size}));
  const std::string_view record(buffer.data(), size);
  if (count < size || VerifiedLength(record) != entry.length ||
      Load<uint32_t>(record.substr(size - kFooterBytes)) != entry.checksum) {
    return absl::FailedPreconditionError(
        "the shard has changed since it was indexed; restart the server to serve the new data");
  }
  const std::string_view payload = record.substr(kHeaderBytes, entry.length);
  if (MaskedChecksum(payload) != entry.checksum) return BadRecord("checksum mismatch");
  return payload;
}

}  // namespace ladle
