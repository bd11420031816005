// Holds Decoder against the libraries whose pixels and verdicts it must reproduce.

#pragma once

#include <string>
#include <string_view>

#include "core/base/random.h"
#include "core/kernels/image.h"

namespace ladle {

Rect RandomRegion(Size size, Rng& rng);

// Decodes regions of `encoded` on each instruction set: without seek points, with them, and with
// wrong ones. Describes the first difference from libjpeg-turbo's decode of the whole image, or
// libpng's if it is a PNG. Empty if there is none.
std::string FindDecodeDifference(std::string_view encoded, Rng& rng);

// Decodes a region of an image of any format, with or without a value range. Describes how its
// pixels or its verdict differ from those of the whole image. Empty if they do not.
std::string FindRegionDifference(std::string_view encoded, Rng& rng);

}  // namespace ladle
