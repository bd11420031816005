#include "core/render/point_map.h"

#include <algorithm>
#include <utility>

namespace ladle {

double Determinant(const PointMap& map) { return map.xx * map.yy - map.xy * map.yx; }

PointMap Inverse(const PointMap& map) {
  const double d = Determinant(map);
  return {map.yy / d,  -map.xy / d, (map.xy * map.y0 - map.yy * map.x0) / d,
          -map.yx / d, map.xx / d,  (map.yx * map.x0 - map.xx * map.y0) / d};
}

PointMap Chained(const PointMap& first, const PointMap& second) {
  const PointMap& a = first;
  const PointMap& b = second;
  return {b.xx * a.xx + b.xy * a.yx, b.xx * a.xy + b.xy * a.yy, b.xx * a.x0 + b.xy * a.y0 + b.x0,
          b.yx * a.xx + b.yy * a.yx, b.yx * a.xy + b.yy * a.yy, b.yx * a.x0 + b.yy * a.y0 + b.y0};
}

Box Mapped(const Box& box, const PointMap& map) {
  const auto bounds = [&box](double per_x, double per_y, double start) {
    const auto [x_low, x_high] = std::minmax({per_x * box.xmin, per_x * box.xmax});
    const auto [y_low, y_high] = std::minmax({per_y * box.ymin, per_y * box.ymax});
    return std::pair(x_low + y_low + start, x_high + y_high + start);
  };
  const auto [xmin, xmax] = bounds(map.xx, map.xy, map.x0);
  const auto [ymin, ymax] = bounds(map.yx, map.yy, map.y0);
  return {ymin, xmin, ymax, xmax};
}

}  // namespace ladle
