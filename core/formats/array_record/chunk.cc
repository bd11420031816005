#include "core/formats/array_record/chunk.h"

#include <brotli/decode.h>
#include <snappy.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/base/status.h"
#include "core/base/varint.h"
#include "core/formats/array_record/highway_hash.h"

namespace ladle {
namespace {

constexpr uint64_t kNetBlockBytes = kRiegeliBlockBytes - kBlockHeaderBytes;
constexpr uint64_t kMaxVarintBytes = 10;

enum Compression : char { kUncompressed = 0, kBrotli = 'b', kSnappy = 's', kZstd = 'z' };

uint64_t WordAt(std::string_view bytes, int number) {
  uint64_t word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof word, number * sizeof word);
  return word;
}

absl::Status Malformed() { return BadRecord("the chunk's data is malformed"); }

absl::Status DecompressZstd(std::string_view input, absl::Span<char> output) {
  // Making a context takes as long as decompressing a photo.
  thread_local std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(nullptr, ZSTD_freeDCtx);
  if (context == nullptr) context.reset(ZSTD_createDCtx());
  if (context == nullptr) return OutOfMemory();
  const size_t count =
      ZSTD_decompressDCtx(context.get(), output.data(), output.size(), input.data(), input.size());
  return count == output.size() ? absl::OkStatus() : Malformed();
}

absl::Status DecompressBrotli(std::string_view input, absl::Span<char> output) {
  const std::unique_ptr<BrotliDecoderState, void (*)(BrotliDecoderState*)> state(
      BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance);
  if (state == nullptr) return OutOfMemory();
  // The writer's `window_log` may exceed the standard's.
  BrotliDecoderSetParameter(state.get(), BROTLI_DECODER_PARAM_LARGE_WINDOW, 1);
  size_t unread = input.size();
  size_t room = output.size();
  const auto* from = reinterpret_cast<const uint8_t*>(input.data());
  auto* to = reinterpret_cast<uint8_t*>(output.data());
  const BrotliDecoderResult result =
      BrotliDecoderDecompressStream(state.get(), &unread, &from, &room, &to, nullptr);
  if (result == BROTLI_DECODER_RESULT_SUCCESS && room == 0) return absl::OkStatus();
  const BrotliDecoderErrorCode error = BrotliDecoderGetErrorCode(state.get());
  const bool lacked_memory = error <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES &&
                             error >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES;
  return lacked_memory ? OutOfMemory() : Malformed();
}

absl::Status DecompressSnappy(std::string_view input, absl::Span<char> output) {
  size_t count = 0;
  const bool is_sound = snappy::GetUncompressedLength(input.data(), input.size(), &count) &&
                        count == output.size() &&
                        snappy::RawUncompress(input.data(), input.size(), output.data());
  return is_sound ? absl::OkStatus() : Malformed();
}

// A compressed part starts with its decoded size.
absl::StatusOr<std::string_view> DecodePart(char compression, std::string_view part,
                                            uint64_t max_bytes, ReadBuffer& buffer) {
  uint64_t bytes = part.size();
  if ((compression != kUncompressed && !TakeVarint(part, bytes)) || bytes > max_bytes) {
    return Malformed();
  }
  const absl::Span<char> output = buffer.Reset(bytes);
  switch (compression) {
    case kUncompressed:
      part.copy(output.data(), bytes);
      break;
    case kBrotli:
      LADLE_RETURN_IF_ERROR(DecompressBrotli(part, output));
      break;
    case kSnappy:
      LADLE_RETURN_IF_ERROR(DecompressSnappy(part, output));
      break;
    case kZstd:
      LADLE_RETURN_IF_ERROR(DecompressZstd(part, output));
      break;
    default:
      return BadRecord(absl::StrCat("the chunk has the unknown compression ",
                                    Quoted(std::string_view(&compression, 1))));
  }
  return std::string_view(output.data(), bytes);
}

}  // namespace

uint64_t NetOffsetOf(uint64_t offset) {
  return offset - (offset + kRiegeliBlockBytes - 1) / kRiegeliBlockBytes * kBlockHeaderBytes;
}

uint64_t OffsetOfNet(uint64_t net_offset) {
  return net_offset + (net_offset / kNetBlockBytes + 1) * kBlockHeaderBytes;
}

std::string_view RemoveBlockHeaders(uint64_t offset, absl::Span<char> bytes) {
  size_t kept = 0;
  for (size_t at = 0; at < bytes.size();) {
    const uint64_t in_block = (offset + at) % kRiegeliBlockBytes;
    if (in_block < kBlockHeaderBytes) {
      at += kBlockHeaderBytes - in_block;
      continue;
    }
    const size_t count = std::min(kRiegeliBlockBytes - in_block, bytes.size() - at);
    if (kept != at) std::memmove(&bytes[kept], &bytes[at], count);
    kept += count;
    at += count;
  }
  return {bytes.data(), kept};
}

bool StartsWithRiegeliSignature(std::string_view bytes) {
  // The hash in the first block header, which is the same in every file.
  return bytes.starts_with("\x83\xaf\x70\xd1\x0d\x88\x4a\x3f");
}

absl::StatusOr<ChunkHeader> ChunkHeader::Parse(std::string_view bytes) {
  if (bytes.size() < kChunkHeaderBytes ||
      RiegeliHash(bytes.substr(8, kChunkHeaderBytes - 8)) != WordAt(bytes, 0)) {
    return BadRecord("chunk header hash mismatch");
  }
  return ChunkHeader{.data_bytes = WordAt(bytes, 1),
                     .data_hash = WordAt(bytes, 2),
                     .type = static_cast<char>(WordAt(bytes, 3)),
                     .num_records = WordAt(bytes, 3) >> 8,
                     .decoded_bytes = WordAt(bytes, 4)};
}

absl::StatusOr<ChunkRecords> DecodeChunk(const ChunkHeader& header, std::string_view data,
                                         ReadBuffer& buffer) {
  if (RiegeliHash(data) != header.data_hash) return BadRecord("chunk hash mismatch");
  if (data.empty() || header.decoded_bytes > kMaxRecordBytes) return Malformed();
  const char compression = data[0];
  data.remove_prefix(1);
  uint64_t sizes_bytes = 0;
  if (!TakeVarint(data, sizes_bytes) || sizes_bytes > data.size()) return Malformed();

  ChunkRecords records = {.sizes = {}, .values = {}, .is_compressed = compression != kUncompressed};
  const uint64_t max_sizes_bytes = std::min(header.num_records * kMaxVarintBytes, kMaxRecordBytes);
  LADLE_ASSIGN_OR_RETURN(
      std::string_view sizes,
      DecodePart(compression, data.substr(0, sizes_bytes), max_sizes_bytes, buffer));
  uint64_t left = header.decoded_bytes;
  for (uint64_t size = 0; !sizes.empty(); left -= size) {
    if (!TakeVarint(sizes, size) || size > left) return Malformed();
    records.sizes.push_back(size);
  }
  if (left > 0 || records.sizes.size() != header.num_records) return Malformed();
  LADLE_ASSIGN_OR_RETURN(records.values, DecodePart(compression, data.substr(sizes_bytes),
                                                    header.decoded_bytes, buffer));
  if (records.values.size() != header.decoded_bytes) return Malformed();
  return records;
}

}  // namespace ladle
