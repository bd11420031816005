#pragma once

#include "core/kernels/image.h"

namespace ladle {

// One pass of Pillow's BoxBlur along one axis, with the same bytes: the mean over `radius` pixels
// to each side, of which the outermost count by the radius's fraction. The border is Border::kEdge.
// Source and destination have one size and must not overlap.
void BoxBlur(ImageView source, float radius, bool vertical, MutableImageView destination);

}  // namespace ladle
