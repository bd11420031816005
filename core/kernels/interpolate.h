// The linear and cubic filters of WarpLikePillow().

#pragma once

#include "core/kernels/image.h"
#include "core/kernels/warp.h"

namespace ladle {

// Writes the pixels that map into `source`, and leaves the others alone.
void Interpolate(ImageView source, const PillowAffine& affine, Filter filter,
                 MutableImageView destination);

}  // namespace ladle
