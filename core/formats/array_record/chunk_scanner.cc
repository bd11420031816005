#include "core/formats/array_record/chunk_scanner.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/formats/array_record/footer.h"

namespace ladle {
namespace {

// A record's entry takes 16 bytes, though the record may take only one of the file.
constexpr uint64_t kMaxChunkRecords = 1 << 26;

// Below this size it is cheaper to read through chunks than to make a system call for each.
constexpr size_t kSmallChunkBytes = 8 << 10;
constexpr size_t kScanBlockBytes = 128 << 10;

// A chunk has at least a byte for each record, and cannot end in a block header or right after one.
uint64_t PaddedEnd(uint64_t start, uint64_t num_records) {
  const uint64_t end = start + num_records;
  const uint64_t in_block = end % kRiegeliBlockBytes;
  return in_block > 0 && in_block <= kBlockHeaderBytes ? end - in_block + kBlockHeaderBytes + 1
                                                       : end;
}

}  // namespace

absl::Status ChunkScanner::CheckStart(std::string_view start) const {
  if (IsStart(start)) return absl::OkStatus();
  return absl::DataLossError("no Riegeli signature, so probably not an ArrayRecord file");
}

// A chunk's last byte shows that it is whole.
uint64_t ChunkScanner::wanted_offset() const {
  return partial_.size() < needed_ ? OffsetOfNet(NetOffsetOf(start_) + partial_.size()) : end_ - 1;
}

size_t ChunkScanner::wanted_bytes() const {
  return wanted_offset() - start_ < kSmallChunkBytes ? kScanBlockBytes
                                                     : 1 + kBlockHeaderBytes + kChunkHeaderBytes;
}

absl::Status ChunkScanner::Feed(uint64_t offset, std::string_view bytes) {
  for (uint64_t at = wanted_offset(); at < offset + bytes.size(); at = wanted_offset()) {
    if (partial_.size() == needed_) {
      LADLE_RETURN_IF_ERROR(EndChunk());
      start_ = end_;
      partial_.clear();
      needed_ = kChunkHeaderBytes;
      continue;
    }
    partial_ += bytes.substr(at - offset, std::min(needed_ - partial_.size(),
                                                   kRiegeliBlockBytes - at % kRiegeliBlockBytes));
    if (partial_.size() == kChunkHeaderBytes) LADLE_RETURN_IF_ERROR(TakeHeader());
  }
  return absl::OkStatus();
}

absl::Status ChunkScanner::TakeHeader() {
  const auto place = [&] { return absl::StrCat("the chunk at byte ", start_); };
  const absl::StatusOr<ChunkHeader> header = ChunkHeader::Parse(partial_);
  if (!header.ok()) return BadRecord(absl::StrCat(place(), " has a damaged header"));
  if (header->type == ChunkHeader::kTransposedRecords) {
    return Invalid(place(), " is transposed, which Ladle does not read; write the file again ",
                   "without the option `transpose`");
  }
  if (std::max(header->data_bytes, header->decoded_bytes) > kMaxRecordBytes ||
      header->num_records > kMaxChunkRecords) {
    return Invalid(place(), " has ", std::max(header->data_bytes, header->decoded_bytes),
                   " bytes in ", header->num_records, " records; the limits are ", kMaxRecordBytes,
                   " and ", kMaxChunkRecords, ", so write the file again with group_size:1");
  }
  if (header->num_records > 0 && header->type != ChunkHeader::kRecords) {
    return Invalid(place(), " is of the unknown type ", Quoted({&header->type, 1}));
  }
  const uint64_t data_end =
      OffsetOfNet(NetOffsetOf(start_) + kChunkHeaderBytes + header->data_bytes - 1) + 1;
  end_ = std::max(data_end, PaddedEnd(start_, header->num_records));
  chunk_ = {
      *header,
      {start_, static_cast<uint32_t>(data_end - start_), static_cast<uint32_t>(header->data_hash)}};
  if (possible_footer_ && start_ % kRiegeliBlockBytes == 0 && MayBePostscript(*header)) {
    needed_ += header->data_bytes;
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ChunkScanner::IsPostscript() const {
  if (needed_ == kChunkHeaderBytes) return false;
  const std::string_view data = std::string_view(partial_).substr(kChunkHeaderBytes);
  LADLE_ASSIGN_OR_RETURN(
      const std::optional<uint64_t> footer,
      At(absl::StrCat("the postscript at byte ", start_), FooterOffsetIn(chunk_.header, data)));
  return footer == possible_footer_->entry.offset;
}

absl::Status ChunkScanner::EndChunk() {
  // The signature, metadata and padding have no records.
  if (chunk_.header.num_records == 0) return absl::OkStatus();
  if (has_postscript_) {
    return BadRecord(absl::StrCat("the file goes on after its postscript, at byte ", start_));
  }
  LADLE_ASSIGN_OR_RETURN(has_postscript_, IsPostscript());
  if (has_postscript_) return absl::OkStatus();
  if (possible_footer_) AddEntries(*possible_footer_);
  possible_footer_.reset();
  if (chunk_.header.num_records == num_chunks_ + 1) {
    possible_footer_ = chunk_;
  } else {
    AddEntries(chunk_);
  }
  return absl::OkStatus();
}

void ChunkScanner::AddEntries(const Chunk& chunk) {
  entries.insert(entries.end(), chunk.header.num_records, chunk.entry);
  ++num_chunks_;
}

absl::Status ChunkScanner::Finish(uint64_t shard_bytes) {
  if (has_postscript_ && start_ == shard_bytes) return absl::OkStatus();
  return BadRecord(absl::StrCat("the shard is cut off: it ends at byte ", shard_bytes,
                                start_ == shard_bytes
                                    ? ", without the footer that closing its writer adds"
                                    : ", inside a chunk"));
}

}  // namespace ladle
