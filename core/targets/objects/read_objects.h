#pragma once

#include "core/targets/objects/objects.h"

namespace ladle {

// What the record says of its objects whatever the pipeline: all but their classes, scores and
// masks. Errors are bad records.
absl::StatusOr<std::vector<StoredObject>> ReadBoxes(const Record& record, Size image);

// Refuses the lists that ReadBoxes() leaves alone, if they are there but do not fit `count` boxes.
absl::Status CheckOtherLists(const Record& record, size_t count);

// All of them, in the record's order; none for an `unlabeled` source. `pipeline` is resolved.
absl::StatusOr<std::vector<StoredObject>> ReadObjects(const v1::Pipeline& pipeline, int source,
                                                      const Dataset& dataset,

                                                      const Record& record, Size image);

absl::StatusOr<std::string> ReadSourceId(const Dataset& dataset, const Record& record);

}  // namespace ladle
