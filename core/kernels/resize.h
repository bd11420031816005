#pragma once

#include "core/kernels/image.h"

namespace ladle {

struct ResizeOptions {
  // Widens the filter when shrinking, as Pillow does. Without it each axis takes two taps, as in
  // TensorFlow and OpenCV.
  bool antialias = true;
  // Also mirrors the result left to right, at no cost, with the same bytes as a later Mirror().
  bool mirror = false;
};

// Stretches `source` over `destination` with a bilinear filter and half-pixel centres.
void Resize(ImageView source, MutableImageView destination, const ResizeOptions& options);

}  // namespace ladle
