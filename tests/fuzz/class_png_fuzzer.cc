// libFuzzer's entry point for the PNGs that hold a class for each pixel.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "core/codec/png/class_png.h"
#include "core/codec/png/mask_png.h"
#include "core/codec/png/png_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view encoded(reinterpret_cast<const char*>(data), size);
  const ladle::Size sides = ladle::MaskPngSize(encoded).value_or(ladle::Size());
  if (sides.pixels() == 0 || sides.pixels() > 1 << 20) return 0;
  std::vector<int32_t> ours(sides.pixels());
  const auto number_of = [](const ladle::StoredPixel& pixel) { return pixel.number.value_or(0); };
  if (!ladle::ClassPngDecoder().Decode<int32_t>(encoded, number_of, {ours.data(), sides}).ok()) {
    return 0;
  }
  // Where libpng gives the same numbers, the two must agree.
  const ladle::PngFile file = *ladle::PngFile::Open(encoded);
  std::vector<uint8_t> theirs;
  if ((file.has_palette() || file.pixel_bits() == 8) &&
      ladle::DecodeMaskPng(encoded, theirs).ok() && !std::ranges::equal(ours, theirs)) {
    std::abort();
  }
  return 0;
}
