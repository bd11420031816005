#include "core/kernels/warp.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace ladle {

static float Nearest(float c, int n, Border::Mode mode) {
  if (mode == Border::kConstant) return std::round(c);
  const float period = 2 * n;
  if (c < 0) {
    c += period * std::trunc(-c / period);
    c = c < -n ? c + period : -c - 1;
  } else if (c > n - 1) {
    c -= period * std::trunc(c / period);
    if (c >= n) c = period - c - 1;
  }
  return std::round(std::clamp<float>(c, 0, n - 1));
}

void WarpNearest(ImageView source, const Affine& affine, const Border& border,
                 MutableImageView destination) {
  const auto [height, width] = source.size;
  for (int y = 0; y < height; ++y)
    for (int x = 0; x < width; ++x) {
      const float column = Nearest(affine.xx * x + affine.xy * y + affine.x0, width, border.mode);
      const float row = Nearest(affine.yx * x + affine.yy * y + affine.y0, height, border.mode);
      const bool inside = column >= 0 && column < width && row >= 0 && row < height;
      std::memcpy(destination.Pixel(y, x), inside ? source.Pixel(row, column) : border.fill.data(),
                  kChannels);
    }
}

}  // namespace ladle
