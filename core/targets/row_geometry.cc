#include "core/targets/row_geometry.h"

#include <algorithm>
#include <cmath>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "ladle/v1/label_messages.pb.h"

namespace ladle {

absl::StatusOr<RowGeometry> RowGeometry::Of(const v1::RowGeometry& given) {
  // Up to here, a float32 still tells each pixel from the next.
  constexpr int kMaxSide = 1 << 24;
  for (const int side :
       {given.image_height(), given.image_width(), given.height(), given.width()}) {
    LADLE_RETURN_IF_ERROR(CheckRange("a side in its geometry", side, {1, kMaxSide}));
  }
  const auto& m = given.transform();
  if (m.size() == 6 && std::ranges::all_of(m, [](float value) { return std::isfinite(value); })) {
    const PointMap forward = {m[0], m[1], m[2], m[3], m[4], m[5]};
    if ((forward.xy != 0 || forward.yx != 0) && (forward.xx != 0 || forward.yy != 0)) {
      return Invalid("its row is turned or sheared, so predictions would reach parts of the ",
                     "image that they are not about; score without such ops");
    }
    if (std::isnormal(Determinant(forward))) {
      return RowGeometry{
          {given.image_height(), given.image_width()}, {given.height(), given.width()}, forward};
    }
  }
  return Invalid("the transform in its geometry must be six finite numbers, and have an inverse");
}

}  // namespace ladle
