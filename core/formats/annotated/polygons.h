#pragma once

#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "core/data/shapes.h"
#include "ladle/v1/object_file.pb.h"

namespace ladle {

// Adds a polygon, given as x and y in turn: in pixels, or as shares if the shape has `in_shares`.
// False if there is an odd number of them, or if one is absurdly large.
inline bool AddPolygon(std::span<const double> coordinates, v1::ObjectShape& shape) {
  if (coordinates.size() % 2 != 0) return false;
  const double scale = shape.in_shares() ? kUnitsOfASide : kTracingScale;
  auto& steps = *shape.add_polygons()->mutable_steps();
  steps.Reserve(static_cast<int>(coordinates.size()));
  std::array<int, 2> before = {};
  for (size_t i = 0; i < coordinates.size(); ++i) {
    const double value = coordinates[i];
    if (!(std::abs(value * scale) < kMaxCorner)) return false;
    const int units =
        shape.in_shares() ? static_cast<int>(std::lround(value * scale)) : OnTracingGrid(value);
    steps.Add(units - std::exchange(before[i % 2], units));
  }
  return true;
}

}  // namespace ladle
