// A teacher's boxes on their way into a label version, and out of it again.

#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/box_row.h"
#include "core/targets/objects/objects.h"

namespace ladle {
namespace v1 {
class WriteLabelsRequest;
}
class LabelWriter;

// Takes the request's boxes back to the images of `dataset`, and cuts them at the edges of those.
absl::Status AddBoxes(const v1::WriteLabelsRequest& request, const Dataset& dataset,
                      LabelWriter& writer);

// Refuses thresholds that no box of the version reaches. May wait for storage.
absl::Status CheckKeepsBoxes(const LabelVersion& version, const v1::Labels& rules);

// All of the row's boxes, turned to the image as `dataset` serves it today, which has this size.
// Those below the threshold of `rules` are not wanted.
absl::StatusOr<std::vector<StoredObject>> ObjectsOf(const BoxRow& row, const v1::Labels& rules,
                                                    const Dataset& dataset, const Record& record,
                                                    Size served);

// Turns the row of a record to its image as `dataset` serves it today. It reads the record.
absl::Status TurnAsServed(BoxRow& row, const Dataset& dataset, int64_t index);

}  // namespace ladle
