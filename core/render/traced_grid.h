// Masks are not edited step by step. Each point of the result is traced back through the moves, and
// read from the stored mask.

#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/render/scene.h"

namespace ladle {

// Whether the move treats rows and columns apart from each other.
inline bool IsUpright(const Scene::Move& move) {
  return !move.is_local && move.back.xy == 0 && move.back.yx == 0;
}

// When a traced point becomes a pixel.
enum class Rounding {
  // Once, in the stored image.
  kAtTheEnd,
  // After each move, as if every op took the pixel under the centre of each new one, as Pillow
  // does.
  kCenter,
  // Likewise, but a resize takes the pixel under the top left corner, as PyTorch's `nearest` does.
  kCorner,
};

// Points in rows and columns, and where in the stored image each came from.
class TracedGrid {
 public:
  // The centre of each pixel of the result. Only upright moves are rounded on the way.
  static TracedGrid OfPixels(Size result, std::span<const Scene::Move> moves, Size image,
                             Rounding rounding = Rounding::kAtTheEnd);
  // `side` points each way, from edge to edge of the box.
  static TracedGrid OfBox(const Box& box, int side, std::span<const Scene::Move> moves, Size image);

  Size size() const { return size_; }
  // Whether x() is the same in every row, and y() in every column.
  bool is_upright() const { return is_upright_; }
  // Either is NaN where a point shows nothing of the image.
  float x(int row, int column) const { return xs_[is_upright_ ? column : Index(row, column)]; }
  float y(int row, int column) const { return ys_[is_upright_ ? row : Index(row, column)]; }

 private:
  TracedGrid(std::span<const double> ys, std::span<const double> xs,
             std::span<const Scene::Move> moves, Size image, Rounding rounding);

  size_t Index(int row, int column) const { return size_t{1} * row * size_.width + column; }

  Size size_;
  bool is_upright_;
  std::vector<float> xs_;
  std::vector<float> ys_;
};

// The pixel that a traced coordinate lies in, or -1.
inline int PixelOf(float coordinate, int extent) {
  return std::isnan(coordinate) ? -1 : std::min(static_cast<int>(coordinate), extent - 1);
}

}  // namespace ladle
