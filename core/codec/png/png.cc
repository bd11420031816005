#include "core/codec/png/png.h"

#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <new>
#include <string>

#include "core/codec/byte_order.h"
#include "core/codec/limits.h"
#include "core/codec/png/png_filters.h"
#include "core/codec/raw_pixels.h"

namespace ladle {
namespace {

using std::string_view_literals::operator""sv;

constexpr std::string_view kSignature = "\x89PNG\r\n\x1a\n";
// PngFile passes over these unread, and they change no pixel.
constexpr auto kIgnoredChunks = std::to_array<std::string_view>(
    {"bKGD", "cHRM", "cICP", "eXIf", "gAMA", "iCCP", "iDOT", "iTXt", "oFFs", "orNT", "pHYs", "sBIT",
     "sRGB", "tEXt", "tIME", "vpAg", "zTXt"});
// Longer ones may meet libpng's limits.
constexpr size_t kMaxChunkBytes = 4 << 20;
// No deflate stream grows by more, so a false size cannot make us allocate much.
constexpr size_t kMaxInflation = 1032;
// A larger image is left to libpng, which holds a few rows instead of all.
constexpr size_t kMaxInflatedBytes = 128 << 20;

struct Chunk {
  // Empty if the chunk is cut off, too long or fails its checksum.
  std::string_view type;
  std::string_view data;
};

Chunk TakeChunk(std::string_view& rest) {
  constexpr size_t kFramingBytes = 12;
  const size_t size = BigEndian(rest, 0, 4);
  if (size > kMaxChunkBytes || rest.size() < size + kFramingBytes ||
      libdeflate_crc32(0, &rest[4], size + 4) != BigEndian(rest, size + 8, 4)) {
    return {};
  }
  const Chunk chunk = {rest.substr(4, 4), rest.substr(8, size)};
  rest.remove_prefix(size + kFramingBytes);
  return chunk;
}

Chunk TakeChunkThatMatters(std::string_view& rest) {
  Chunk chunk = TakeChunk(rest);
  while (std::ranges::count(kIgnoredChunks, chunk.type) > 0 && !chunk.data.empty()) {
    chunk = TakeChunk(rest);
  }
  return chunk;
}

// The zlib stream, joined in `joined` if it comes in parts. Empty unless all is in order.
std::string_view FindCompressed(std::string_view rest, bool takes_palette, std::string& joined) {
  Chunk chunk = TakeChunkThatMatters(rest);
  for (const std::string_view type : {"PLTE", "tRNS"}) {
    if (takes_palette && chunk.type == type) chunk = TakeChunkThatMatters(rest);
  }
  if (chunk.type != "IDAT") return {};
  std::string_view compressed = chunk.data;
  while (rest.size() > 4 && rest.substr(4).starts_with("IDAT")) {
    chunk = TakeChunk(rest);
    if (chunk.data.empty()) return {};
    if (joined.empty()) {
      joined.reserve(compressed.size() + chunk.data.size() + rest.size());
      joined = compressed;
    }
    compressed = joined.append(chunk.data);
  }
  chunk = TakeChunkThatMatters(rest);
  return chunk.type == "IEND" && chunk.data.empty() ? compressed : std::string_view();
}

// From the header's bit depth, colour type and three methods; 0 unless the format is a plain one.
int PixelBytes(std::string_view format) {
  if (format == "\x08\x00\0\0\0"sv) return 1;
  if (format == "\x08\x02\0\0\0"sv) return 3;
  return format == "\x08\x06\0\0\0"sv ? 4 : 0;
}

}  // namespace

PlainPngDecoder::PlainPngDecoder()
    : inflater_(libdeflate_alloc_decompressor(), libdeflate_free_decompressor) {
  if (inflater_ == nullptr) throw std::bad_alloc();
}

bool PlainPngDecoder::Inflate(std::string_view compressed, uint8_t* to, size_t size) {
  // zlib refuses a match from beyond the declared window, but libdeflate does not look.
  const size_t window = size_t{256} << (static_cast<uint8_t>(compressed[0]) >> 4);
  if (window < std::min<size_t>(size, 32 << 10)) return false;
  size_t used = 0;
  return libdeflate_zlib_decompress_ex(inflater_.get(), compressed.data(), compressed.size(), to,
                                       size, &used, nullptr) == LIBDEFLATE_SUCCESS &&
         used == compressed.size();
}

size_t PlainPngDecoder::ScratchBytes(std::string_view encoded) {
  const uint64_t width = BigEndian(encoded, 16, 4);
  const uint64_t height = BigEndian(encoded, 20, 4);
  const int pixel_bytes = PixelBytes(BytesAt(encoded, 24, 5));
  if (pixel_bytes == 0 || std::max(width, height) > kMaxImageSide) return 0;
  const size_t rows = (height + 1) * (1 + width * pixel_bytes) + sizeof(uint64_t);
  // The compressed parts are joined in a copy.
  return rows > kMaxInflatedBytes ? 0 : rows + encoded.size();
}

std::optional<Size> PlainPngDecoder::Open(std::string_view encoded) {
  if (!encoded.starts_with(kSignature) || ScratchBytes(encoded) == 0) return std::nullopt;
  encoded.remove_prefix(kSignature.size());
  const Chunk header = TakeChunk(encoded);
  if (header.type != "IHDR" || header.data.size() != 13) return std::nullopt;
  const Size size = {.height = static_cast<int>(BigEndian(header.data, 4, 4)),
                     .width = static_cast<int>(BigEndian(header.data, 0, 4))};
  const int pixel_bytes = PixelBytes(header.data.substr(8));
  if (pixel_bytes == 0 || size.height <= 0 || size.width <= 0 || !CheckDeclaredSize(size).ok()) {
    return std::nullopt;
  }

  // Each row starts with a byte that names its filter.
  const size_t stride = 1 + size.width * pixel_bytes;
  first_row_ = InflateRows(encoded, size.height, stride, /*takes_palette=*/false);
  stride_ = stride;
  pixel_bytes_ = pixel_bytes;
  return first_row_ == nullptr ? std::nullopt : std::optional(size);
}

uint8_t* PlainPngDecoder::InflateStored(std::string_view encoded, size_t row_bytes) {
  if (!encoded.starts_with(kSignature)) return nullptr;
  encoded.remove_prefix(kSignature.size());
  const Chunk header = TakeChunk(encoded);
  // The last three bytes are the methods of compression, filtering and interlacing.
  if (header.type != "IHDR" || header.data.size() != 13 || !header.data.ends_with("\0\0\0"sv)) {
    return nullptr;
  }
  const uint64_t height = BigEndian(header.data, 4, 4);
  if (height == 0 || height * (1 + row_bytes) > kMaxInflatedBytes) return nullptr;
  return InflateRows(encoded, static_cast<int>(height), 1 + row_bytes, /*takes_palette=*/true);
}

// `chunks` are those after the header.
uint8_t* PlainPngDecoder::InflateRows(std::string_view chunks, int height, size_t stride,
                                      bool takes_palette) {
  static_assert(kUnfilterOverrunBytes <= sizeof(uint64_t));
  const size_t inflated_bytes = height * stride;
  std::string joined;
  const std::string_view compressed = FindCompressed(chunks, takes_palette, joined);
  if (inflated_bytes > compressed.size() * kMaxInflation) return nullptr;
  // A row of zeros lies above the first.
  uint8_t* row = rows_.Reset(stride + inflated_bytes + sizeof(uint64_t));
  row = std::fill_n(row, stride, 0);
  if (!Inflate(compressed, row, inflated_bytes)) return nullptr;
  for (int y = 0; y < height; ++y) {
    if (row[y * stride] > kPngPaeth) return nullptr;
  }
  return row;
}

// A pixel depends only on those above it and to its left.
ImageView PlainPngDecoder::Decode(Rect region, ImageBuffer& buffer) {
  const MutableImageView image = buffer.Reset(region.size);
  Unfilter(first_row_, stride_, pixel_bytes_, {region.bottom(), region.right()});
  for (int y = 0; y < region.size.height; ++y) {
    const uint8_t* row = first_row_ + (region.top + y) * stride_ + 1;
    RowToRgb(row + region.left * pixel_bytes_, region.size.width, pixel_bytes_, image.Row(y));
  }
  return image;
}

bool PlainPngDecoder::DecodeGray(std::string_view encoded, std::span<uint8_t> levels) {
  const std::optional<Size> size = Open(encoded);
  if (!size || pixel_bytes_ != 1) return false;
  Unfilter(first_row_, stride_, 1, *size);
  const uint8_t* row = first_row_;
  for (int y = 0; y < size->height; ++y, row += stride_) {
    std::copy_n(row + 1, size->width, &levels[int64_t{y} * size->width]);
  }
  return true;
}

}  // namespace ladle
