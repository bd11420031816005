#pragma once

#include <span>

#include "core/kernels/image.h"

namespace ladle {

inline constexpr int kMaxBlurTaps = 255;

// Filters both axes with `weights`: an odd number of them up to kMaxBlurTaps, symmetric, not
// negative, and summing to one. The border is Border::kReflect, and the result is within one level
// of the exact one. Source and destination have one size and must not overlap.
void Blur(ImageView source, std::span<const float> weights, MutableImageView destination);

}  // namespace ladle
