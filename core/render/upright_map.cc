#include "core/render/upright_map.h"

#include "core/codec/orientation.h"

namespace ladle {

// It follows from where three neighbouring pixels come from.
PointMap FromUprightToStored(Size stored, int orientation) {
  const auto origin_of = [&](int y, int x) {
    return StoredRegion({y, x, {1, 1}}, stored, orientation);
  };
  const Rect first = origin_of(0, 0);
  const Rect right = origin_of(0, 1);
  const Rect below = origin_of(1, 0);
  PointMap map = {.xx = 1.0 * (right.left - first.left),
                  .xy = 1.0 * (below.left - first.left),
                  .yx = 1.0 * (right.top - first.top),
                  .yy = 1.0 * (below.top - first.top)};
  map.x0 = first.left + (1 - map.xx - map.xy) / 2;
  map.y0 = first.top + (1 - map.yx - map.yy) / 2;
  return map;
}

}  // namespace ladle
