// From planes of luma and chroma to RGB. libavif can do that too, but only for a whole image, and
// its bytes depend on whether it was built with libyuv.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/codec/sample_range.h"
#include "core/kernels/image.h"

namespace ladle {

struct YuvImage {
  struct Plane {
    // Null if the image has no such plane. Samples of over 8 bits take two bytes.
    const uint8_t* data = nullptr;
    ptrdiff_t stride = 0;
  };

  Size size;
  int bits = 8;
  // Y, U and V. A gray image has only the first.
  std::array<Plane, kChannels> planes = {};
  // Pixels for each chroma sample: 1 or 2 each way.
  Size sampling = {1, 1};
  // Set only if the colours have been multiplied by it.
  Plane alpha = {};
  // Red, green and blue, from 0 to 1, are these weights times Y, U and V less their `zeros`.
  std::array<std::array<float, kChannels>, kChannels> weights = {};
  std::array<float, kChannels> zeros = {};
};

// Chroma is interpolated between the centres of its samples. `range` names the red, green or blue,
// at the image's own depth, that becomes 0 and 255. `pixels` has the region's size.
void YuvToRgb(const YuvImage& image, Rect region, SampleRange range, MutableImageView pixels);

}  // namespace ladle
