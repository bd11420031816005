// How a value for each pixel follows the ops, wherever it came from. T is uint8_t or int32_t.

#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/codec/scratch.h"
#include "core/kernels/nearest.h"
#include "core/render/traced_grid.h"

namespace ladle {

// A packed plane with unspecified values, which kernels may read past the end of.
template <typename T>
Plane<T> PlaneIn(Scratch<uint8_t>& memory, Size size) {
  return {reinterpret_cast<T*>(memory.Reset(size.pixels() * sizeof(T) + kReadSlackBytes)), size};
}

// `upright` has the size that UprightSize() gives.
template <typename T>
void TurnPlaneUpright(Plane<const T> stored, int orientation, Plane<T> upright);

// Gives the pixels that taking the nearest in one op after another would give. But neighbouring
// crops, resizes and flips are carried out at once, so only what the last of them keeps is touched.
// Keeps its memory. Not thread-safe.
class MaskFollower {
 public:
  // `mask` is the image's, and kernels may read past its rows. `result` has the scene's size, and
  // gets `fill` wherever it shows nothing of the image.
  template <typename T>
  void Follow(Plane<const T> mask, std::span<const Scene::Move> moves, Rounding rounding, T fill,
              Plane<T> result);

 private:
  std::array<Scratch<uint8_t>, 2> between_;
};

}  // namespace ladle
