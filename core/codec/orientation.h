// EXIF orientations, numbered from 1 (as stored) to 8.

#pragma once

#include <string_view>

#include "core/kernels/image.h"

namespace ladle {

// Of a JPEG, PNG, WebP or AVIF image. 1 if it states none, or none that makes sense.
int ExifOrientation(std::string_view encoded);

Size UprightSize(Size stored, int orientation);

// The part of the stored image that becomes `upright`.
Rect StoredRegion(Rect upright, Size stored, int orientation);

ImageView TurnUpright(ImageView stored, int orientation, ImageBuffer& buffer);

}  // namespace ladle
