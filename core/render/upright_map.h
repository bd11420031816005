#pragma once

#include "core/kernels/image.h"
#include "core/render/point_map.h"

namespace ladle {

// Takes a point of a photo that has been turned by its EXIF orientation to the stored pixels.
PointMap FromUprightToStored(Size stored, int orientation);

}  // namespace ladle
