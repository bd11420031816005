#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "core/codec/scratch.h"
#include "core/kernels/image.h"

struct libdeflate_decompressor;

namespace ladle {

// Decodes the commonest PNGs to the same pixels as OpenCV, several times faster: 8-bit gray, RGB or
// RGBA, not interlaced, without a flaw. It declines all else, so it never judges an image. Not
// thread-safe.
class PlainPngDecoder {
 public:
  PlainPngDecoder();

  // Empty to decline.
  std::optional<ImageView> Decode(std::string_view encoded, ImageBuffer& buffer);

 private:
  bool Inflate(std::string_view compressed, uint8_t* to, size_t size);

  std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater_;
  Scratch<uint8_t> rows_;
};

}  // namespace ladle
