// Kernels that blend an image with a duller version of itself.

#pragma once

#include <algorithm>
#include <cstdint>

#include "core/kernels/image.h"

namespace ladle {

// Factor 0 gives `dull`, 1 gives `value`, and more than 1 goes beyond it.
inline uint8_t Blend(uint8_t dull, uint8_t value, float factor) {
  const float blended = static_cast<float>(dull) + factor * static_cast<float>(value - dull);
  return static_cast<uint8_t>(std::clamp(blended, 0.0F, 255.0F));
}

// Whose arithmetic to follow. The two weigh grey differently, and Pillow rounds grey and smoothed
// values where TensorFlow truncates them.
enum class Dialect { kTensorFlow, kPillow };

// The sum of all pixels' grey values, with grey as in rgb_to_grayscale or convert("L").
uint64_t SumGray(ImageView image, Dialect dialect);

// Blends each pixel with its grey value. `destination` may be `source` itself.
void BlendWithGray(ImageView source, float factor, Dialect dialect, MutableImageView destination);

// Blends each pixel with its 3x3 neighbourhood, weighted 5/13 at the centre and 1/13 elsewhere. The
// outermost pixels are copied. Source and destination must not overlap.
void BlendWithSmoothed(ImageView source, float factor, Dialect dialect,
                       MutableImageView destination);

}  // namespace ladle
