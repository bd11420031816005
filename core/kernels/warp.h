#pragma once

#include "core/kernels/image.h"

namespace ladle {

// Maps a destination pixel (x, y) to the source point (xx*x + xy*y + x0, yx*x + yy*y + y0).
struct Affine {
  float xx = 1, xy = 0, x0 = 0;
  float yx = 0, yy = 1, y0 = 0;
};

// Takes the source pixel nearest to each mapped point, rounding as TensorFlow's
// ImageProjectiveTransform does. `border.mode` is kConstant or kSymmetric (which TensorFlow calls
// REFLECT). Source and destination have one size and must not overlap.
void WarpNearest(ImageView source, const Affine& affine, const Border& border,
                 MutableImageView destination);

}  // namespace ladle
