// How a run learns of a dataset's other records, and takes them up. These may wait for storage.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/pipeline/catalog.h"

namespace ladle {

// Call before handing out the pipeline's plan. It stores the lists by which any server can find the
// plan's records later, and gives advice if it cannot, or if a dataset has other records by now.
std::vector<std::string> KeepRecordsOf(const Catalog& catalog, const Pipeline& pipeline);

// Likewise for the records that a label version is being written for. A run that switches to it
// needs their list only if the dataset changes once more before that, so a failure is no error.
void KeepRecordsOf(const Catalog& catalog, const std::string& dataset);

// The switch that led from `plan` to `next`, with the `records_hash` of any records that it takes
// up. Whichever server is asked, and whenever, that is the same or an error.
absl::StatusOr<v1::Switch> WithRecordsChosen(const Catalog& catalog, const v1::Plan& plan,
                                             const SegmentSpec& next);

// Fails if `next`, which follows `previous`, has taken up records that number the classes anew.
absl::Status CheckClassesOutlastSwitch(const v1::Plan& previous, const Pipeline& next);

}  // namespace ladle
