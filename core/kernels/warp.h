// Affine warps, of sources under 4 GiB.

#pragma once

#include "core/kernels/image.h"
#include "core/kernels/resize.h"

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

// The same map, from the centre of a destination pixel, (x + 0.5, y + 0.5), to a point in a source
// whose first pixel spans 0 to 1.
struct PillowAffine {
  double xx = 1, xy = 0, x0 = 0;
  double yx = 0, yy = 1, y0 = 0;
};

// Pillow's Image.transform(size, AFFINE, ...): identical for kNearest, and within one level for
// kLinear and kCubic. Pillow has no kLanczos here; it counts as kCubic. Source and destination may
// differ in size and must not overlap.
void WarpLikePillow(ImageView source, const PillowAffine& affine, Filter filter, Rgb fill,
                    MutableImageView destination);

}  // namespace ladle
