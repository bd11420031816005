#pragma once

#include "absl/status/statusor.h"
#include "core/kernels/image.h"
#include "core/render/point_map.h"

namespace ladle {
namespace v1 {
class RowGeometry;
}

// How a row that a teacher has scored shows its record's image.
struct RowGeometry {
  // Fails unless the sizes are possible and the map has an inverse. It must also keep boxes
  // upright, or else they would grow on their way back, and a mask would take in the view's empty
  // corners.
  static absl::StatusOr<RowGeometry> Of(const v1::RowGeometry& given);

  // The stored image, the way up that its dataset serves it.
  Size image;
  Size view;
  // From the image to the view.
  PointMap forward;
};

}  // namespace ladle
