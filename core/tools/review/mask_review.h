// Looks at every pixel of versions of masks, in the stored images' own sizes.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tools/review/pictures.h"
#include "core/tools/review/review.h"

namespace ladle {

// Replaces the review's tallies and changes with those of pixels, and if `for_page` gives it its
// sightings. The result tells for each record whether the newer version has a mask whose classes
// the older lacks.
absl::StatusOr<std::vector<bool>> CountPixels(Review& review, const Dataset& dataset, bool for_page,
                                              int threads);

// Both must outlive it.
Overlay MaskOverlay(const LabelVersion& version, const Dataset& dataset);
// The one in which that draws the class, as in CSS. Empty for class 0, which it leaves as it is.
std::string OverlayColour(int label);

}  // namespace ladle
