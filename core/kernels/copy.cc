#include "core/kernels/copy.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace ladle {

static int Fold(int64_t i, int64_t n, Border::Mode mode) {
  if (i >= 0 && i < n) return i;
  if (mode == Border::kConstant) return -1;
  if (mode == Border::kEdge || n == 1) return i < 0 ? 0 : n - 1;
  const int64_t period = mode == Border::kReflect ? 2 * n - 2 : 2 * n;
  i = (i % period + period) % period;
  return i < n ? i : period - i - (mode == Border::kSymmetric);
}

void Copy(ImageView source, MutableImageView destination) {
  for (int y = 0; y < source.size.height; ++y)
    std::memcpy(destination.Row(y), source.Row(y), source.row_bytes());
}

void Mirror(ImageView source, MutableImageView destination) {
  CopyWithBorder(source, 0, source.size.width, {.mode = Border::kSymmetric}, destination);
}

void CopyWithBorder(ImageView source, int top, int left, const Border& border,
                    MutableImageView destination) {
  for (int y = 0; y < destination.size.height; ++y)
    for (int x = 0; x < destination.size.width; ++x) {
      const int row = Fold(int64_t{top} + y, source.size.height, border.mode);
      const int column = Fold(int64_t{left} + x, source.size.width, border.mode);
      std::memcpy(destination.Pixel(y, x),
                  row < 0 || column < 0 ? border.fill.data() : source.Pixel(row, column),
                  kChannels);
    }
}

void Fill(Rgb colour, MutableImageView destination) {
  CopyWithBorder({}, 0, 0, {.fill = colour}, destination);
}

}  // namespace ladle
