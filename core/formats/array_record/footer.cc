#include "core/formats/array_record/footer.h"

#include <algorithm>
#include <string>

#include "absl/strings/strip.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/base/varint.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// The postscript starts the last block, and holds three copies of a message of two numbers.
constexpr uint64_t kPostscriptRecords = 3;
constexpr uint64_t kMaxPostscriptBytes = 256;
constexpr uint64_t kPostscriptMagic = 0x71930e704fdae05e;
// Padding takes in one more block if its own header does not fit into what is left of this one.
constexpr uint64_t kMaxPaddingBytes = kRiegeliBlockBytes + kChunkHeaderBytes;

// Takes a protobuf field that is a number.
bool TakeNumber(std::string_view& message, int field, uint64_t& value) {
  const auto tag = static_cast<char>(field * 8);
  return absl::ConsumePrefix(&message, {&tag, 1}) && TakeVarint(message, value);
}

// The stored size of the first `net_bytes` of the chunk at `offset`.
uint64_t StoredBytes(uint64_t offset, uint64_t net_bytes) {
  return OffsetOfNet(NetOffsetOf(offset) + net_bytes - 1) + 1 - offset;
}

// Whatever does not look as it should is a BadRecord(), whose words nobody sees.
class FooterReader {
 public:
  explicit FooterReader(const File& file) : file_(file) {}

  absl::StatusOr<std::vector<RecordEntry>> List() {
    LADLE_ASSIGN_OR_RETURN(const uint64_t footer, FindFooter());
    return ReadFooter(footer);
  }

 private:
  static absl::Status Unexpected() { return BadRecord("not as the footer says"); }
  static bool MayStartChunk(uint64_t offset) {
    return offset % kRiegeliBlockBytes == 0 || offset % kRiegeliBlockBytes > kBlockHeaderBytes;
  }

  uint64_t postscript() const { return file_.size() - kRiegeliBlockBytes; }

  absl::StatusOr<std::string_view> Read(uint64_t offset, uint64_t net_bytes) {
    const absl::Span<char> bytes = stored_.Reset(StoredBytes(offset, net_bytes));
    LADLE_ASSIGN_OR_RETURN(const size_t count, file_.ReadAt(offset, bytes));
    if (count < bytes.size()) return Unexpected();
    return RemoveBlockHeaders(offset, bytes);
  }

  absl::StatusOr<ChunkHeader> ReadHeader(uint64_t offset) {
    LADLE_ASSIGN_OR_RETURN(const std::string_view bytes, Read(offset, kChunkHeaderBytes));
    return ChunkHeader::Parse(bytes);
  }

  absl::StatusOr<uint64_t> FindFooter() {
    if (file_.size() <= kRiegeliBlockBytes || file_.size() % kRiegeliBlockBytes != 0) {
      return Unexpected();
    }
    LADLE_ASSIGN_OR_RETURN(const std::string_view bytes,
                           Read(postscript(), kChunkHeaderBytes + kMaxPostscriptBytes));
    LADLE_ASSIGN_OR_RETURN(const ChunkHeader header, ChunkHeader::Parse(bytes));
    if (!MayBePostscript(header)) return Unexpected();
    LADLE_ASSIGN_OR_RETURN(
        const std::optional<uint64_t> footer,
        FooterOffsetIn(header, bytes.substr(kChunkHeaderBytes, header.data_bytes)));
    if (!footer || *footer >= postscript() || !MayStartChunk(*footer)) return Unexpected();
    return *footer;
  }

  // The footer's first record describes the file, and each other one a chunk.
  absl::StatusOr<std::vector<RecordEntry>> ReadFooter(uint64_t footer) {
    LADLE_ASSIGN_OR_RETURN(const ChunkHeader header, ReadHeader(footer));
    if (header.type != ChunkHeader::kRecords || header.num_records == 0 ||
        header.num_records - 1 > footer / kChunkHeaderBytes ||
        header.data_bytes > std::min(kMaxRecordBytes, postscript() - footer)) {
      return Unexpected();
    }
    const uint64_t net_bytes = kChunkHeaderBytes + header.data_bytes;
    // Of two files that were joined, the second's postscript may point to the first's footer.
    const uint64_t end = footer + std::max(StoredBytes(footer, net_bytes), header.num_records);
    if (end + kMaxPaddingBytes < postscript()) return Unexpected();
    LADLE_ASSIGN_OR_RETURN(const std::string_view bytes, Read(footer, net_bytes));
    ReadBuffer decoded;
    LADLE_ASSIGN_OR_RETURN(const ChunkRecords records,
                           DecodeChunk(header, bytes.substr(kChunkHeaderBytes), decoded));

    std::vector<RecordEntry> entries(records.sizes.size() - 1);
    std::string_view rest = records.values;
    uint64_t next = footer;
    for (size_t i = entries.size(); i > 0; --i) {
      std::string_view message = rest.substr(rest.size() - records.sizes[i]);
      rest.remove_suffix(message.size());
      uint64_t offset = 0;
      uint64_t decoded_bytes = 0;
      uint64_t num_records = 0;
      if (!TakeNumber(message, 1, offset) || !TakeNumber(message, 2, decoded_bytes) ||
          !TakeNumber(message, 3, num_records) || num_records != 1 || offset >= next ||
          !MayStartChunk(offset) || std::max(next - offset, decoded_bytes) > kMaxRecordBytes) {
        return Unexpected();
      }
      entries[i - 1] = {offset, static_cast<uint32_t>(next - offset)};
      next = offset;
    }
    return entries;
  }

  const File& file_;
  ReadBuffer stored_;
};

}  // namespace

absl::StatusOr<IndexedShard> ListByFooter(const StoredShard& shard) {
  const File& stored = *shard.direct;
  const Cache::Key key = {.kind = "index1",
                          .subject = absl::StrCat(AbsolutePath(stored.path()), "\nfooter1"),
                          .version = stored.version()};
  if (const std::optional<std::string> cached = shard.indexes.Load(key)) {
    std::string_view rest = *cached;
    return IndexedShard{shard.cached, TakeItems<RecordEntry>(rest), key};
  }
  if (shard.may_read == MayRead::kNo) return NotIndexed();
  // The cache would fetch a whole block for each header.
  absl::StatusOr<std::vector<RecordEntry>> entries = FooterReader(stored).List();
  if (IsBadRecord(entries.status())) entries.emplace();
  LADLE_RETURN_IF_ERROR(entries.status());
  // Seek points and copies are kept under the entries' digests, and must not outlast the version.
  const uint64_t version = Hash(stored.version());
  for (RecordEntry& entry : *entries) {
    entry.checksum = static_cast<uint32_t>(Scramble(version + entry.offset));
  }
  shard.indexes.Store(key, BytesOfItems(*entries));
  return IndexedShard{shard.cached, *std::move(entries), key};
}

absl::StatusOr<std::optional<uint64_t>> FooterOffsetIn(const ChunkHeader& header,
                                                       std::string_view data) {
  ReadBuffer buffer;
  LADLE_ASSIGN_OR_RETURN(const ChunkRecords records, DecodeChunk(header, data, buffer));
  std::string_view message = records.values;
  uint64_t footer = 0;
  uint64_t magic = 0;
  const bool is_postscript =
      TakeNumber(message, 1, footer) && TakeNumber(message, 2, magic) && magic == kPostscriptMagic;
  return is_postscript ? std::optional(footer) : std::nullopt;
}

bool MayBePostscript(const ChunkHeader& header) {
  return header.num_records == kPostscriptRecords &&
         std::max(header.data_bytes, header.decoded_bytes) <= kMaxPostscriptBytes;
}

}  // namespace ladle
