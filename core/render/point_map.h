#pragma once

namespace ladle {

// In pixels, of an image whose first pixel spans 0 to 1.
struct Box {
  double ymin, xmin, ymax, xmax;
};

// Maps (x, y) to (xx*x + xy*y + x0, yx*x + yy*y + y0), in the units of Box.
struct PointMap {
  double xx = 1, xy = 0, x0 = 0;
  double yx = 0, yy = 1, y0 = 0;
};

double Determinant(const PointMap& map);
PointMap Inverse(const PointMap& map);
PointMap Chained(const PointMap& first, const PointMap& second);
// The bounds of the four mapped corners.
Box Mapped(const Box& box, const PointMap& map);

}  // namespace ladle
