#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "core/codec/scratch.h"
#include "core/kernels/image.h"

struct libdeflate_decompressor;

namespace ladle {

// Decodes the commonest PNGs to the same pixels as libpng, several times faster: 8-bit gray, RGB or
// RGBA, not interlaced, without a flaw. It declines all else, so it never judges an image. Not
// thread-safe.
class PlainPngDecoder {
 public:
  PlainPngDecoder();

  // The most that Open() holds for this image. 0 if its header is enough to decline it.
  static size_t ScratchBytes(std::string_view encoded);

  // Inflates and checks the whole image. Empty to decline.
  std::optional<Size> Open(std::string_view encoded);
  // Call once after a successful Open().
  ImageView Decode(Rect region, ImageBuffer& buffer);

  // Opens and decodes a gray image to one byte a pixel, for which `levels` has room. False to
  // decline.
  bool DecodeGray(std::string_view encoded, std::span<uint8_t> levels);

  // Inflates an image of any kind whose rows have `row_bytes`, and gives the first row, still
  // filtered as Unfilter() takes it. A word may be read past the last. Null to decline.
  uint8_t* InflateStored(std::string_view encoded, size_t row_bytes);

 private:
  uint8_t* InflateRows(std::string_view chunks, int height, size_t stride, bool takes_palette);
  bool Inflate(std::string_view compressed, uint8_t* to, size_t size);

  std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater_;
  Scratch<uint8_t> rows_;
  // Of the opened image, within `rows_`.
  uint8_t* first_row_ = nullptr;
  size_t stride_ = 0;
  int pixel_bytes_ = 0;
};

}  // namespace ladle
