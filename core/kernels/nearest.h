// Moves pixels that must not be blended, such as a mask's classes. T is uint8_t or int32_t.

#pragma once

#include <cstddef>
#include <span>

#include "core/kernels/image.h"
#include "core/kernels/warp.h"

namespace ladle {

// An image of one channel, in memory that someone else owns.
template <typename T>
struct Plane {
  T* data = nullptr;
  Size size = {};
  // Elements from one row to the next.
  ptrdiff_t stride = size.width;

  T* Row(int y) const { return data + y * stride; }
  Plane Window(Rect rect) const { return {Row(rect.top) + rect.left, rect.size, stride}; }

  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer conversion does.
  operator Plane<const T>() const { return {data, size, stride}; }
};

// Each destination pixel (y, x) becomes the source's (rows[y], columns[x]), or `fill` where either
// is negative. It may read kReadSlackBytes past the end of a source row.
template <typename T>
void PickPixels(Plane<const T> source, std::span<const int> rows, std::span<const int> columns,
                T fill, Plane<T> destination);

// Each destination pixel becomes the source pixel that its centre is mapped into, or else `fill`.
template <typename T>
void WarpPlane(Plane<const T> source, const PillowAffine& affine, T fill, Plane<T> destination);

}  // namespace ladle
