// Places boxes in images.

#pragma once

#include <algorithm>
#include <cmath>

#include "core/base/random.h"
#include "core/kernels/image.h"

namespace ladle {

// To nearest, ties to even, as Python's round() and TensorFlow's crops.
inline int RoundToEven(double value) {
  return static_cast<int>(std::nearbyint(std::min(value, 1e9)));
}

inline bool Fits(Size box, Size image) { return box.pixels() > 0 && Rect{0, 0, box}.Inside(image); }

// The box may be larger than the image.
inline Rect Centered(Size box, Size image) {
  return {(image.height - box.height) / 2, (image.width - box.width) / 2, box};
}

inline Rect Anywhere(Size box, Size image, Rng& rng) {
  const int top = rng.Below(image.height - box.height + 1);
  return {top, rng.Below(image.width - box.width + 1), box};
}

// The last row and column are never a corner, unless they are the only ones.
inline Rect AnywhereButLast(Size box, Size image, Rng& rng) {
  const int top = rng.Below(image.height - box.height);
  return {top, rng.Below(image.width - box.width), box};
}

inline Rect Clipped(Rect rect, Size image) {
  const int top = std::max(rect.top, 0);
  const int left = std::max(rect.left, 0);
  return {top, left,
          Size{std::min(rect.bottom(), image.height) - top,
               std::min(rect.right(), image.width) - left}};
}

inline Rect Around(int centre_y, int centre_x, Size box, Size image) {
  return Clipped({centre_y - box.height / 2, centre_x - box.width / 2, box}, image);
}

// Centred on a uniformly random pixel, and clipped.
inline Rect AroundAnyPixel(Size box, Size image, Rng& rng) {
  const int centre_y = rng.Below(image.height);
  return Around(centre_y, rng.Below(image.width), box, image);
}

// Whether AroundAnyPixel() gives the whole image every time.
inline bool AlwaysCovers(Size box, Size image) {
  return Around(0, 0, box, image).size == image &&
         Around(image.height - 1, image.width - 1, box, image).size == image;
}

// A square of `fraction` of the shorter side. As in Model Garden, the offsets come from the side
// before it is truncated.
inline Rect CenterSquare(float fraction, Size image) {
  const float side = std::max(1.0F, fraction * std::min(image.height, image.width));
  return {static_cast<int>((image.height - side) / 2), static_cast<int>((image.width - side) / 2),
          Size{static_cast<int>(side), static_cast<int>(side)}};
}

}  // namespace ladle
