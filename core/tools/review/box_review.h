// What a review needs of versions of boxes.

#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/tools/review/page.h"
#include "core/tools/review/pictures.h"
#include "core/tools/review/review.h"

namespace ladle {

// Reads every row, for the tallies and changes, and if `for_page` the sightings too. A box of the
// newer version is the same as one of the older if their IoU is at least 0.5. With an older
// version, it gives for each record whether a box has come, gone or changed class.
absl::StatusOr<std::vector<bool>> CountBoxes(Review& review, const Dataset& dataset, bool for_page);

// Draws the boxes for which `page` shows an image, and any other with a score of at least 0.5. The
// other two arguments must outlive the result.
Overlay BoxOverlay(const Review& review, const Page& page, const Dataset& dataset);

}  // namespace ladle
