// Masks that are stored as polygons or run lengths. A record gives one in place of a PNG: as
// kShapeMark, and then a serialised ObjectShape.

#pragma once

#include <string_view>

namespace ladle {

inline constexpr std::string_view kShapeMark = "shape:";

// The units of a polygon's corners in an image's side, with `in_shares`.
inline constexpr double kUnitsOfASide = 1e7;

// COCO traces polygons on a grid that is this many times as fine as the pixels.
inline constexpr int kTracingScale = 5;

// No corner lies further out than this in either unit, so that two differ by less than 2^31.
inline constexpr int kMaxCorner = 1 << 29;

// Where a coordinate in pixels lies on that grid. As in pycocotools, a negative one is rounded
// towards zero after the half is added.
inline int OnTracingGrid(double pixels) {
  return static_cast<int>(kTracingScale * pixels + 0.5);  // NOLINT(bugprone-incorrect-roundings)
}

}  // namespace ladle
