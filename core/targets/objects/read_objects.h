// Reads a record's objects from the fields that its dataset's layout names.

#pragma once

#include "core/data/object_layout.h"
#include "core/targets/objects/drawn_image.h"
#include "core/targets/objects/objects.h"

namespace ladle {

// What the record says of its objects whatever the pipeline: all but their classes, scores and
// masks. Their boxes are turned to the served image. Errors are bad records.
absl::StatusOr<std::vector<StoredObject>> ReadBoxes(const ObjectLayout& layout,
                                                    const Record& record, const DrawnImage& drawn);

// What is wrong with a box in an image's pixels, as in "goes from ..."; empty if nothing is.
std::string FaultOfBox(const Box& box, Size image);

// Counts before any crop, so that the first pass finds each record that could lose an object. The
// record is not to blame, so it is never skipped. The error has `hint` after the room that it asks
// for.
absl::Status CheckRowHasRoom(const v1::Detection& detection,
                             const std::vector<StoredObject>& objects, std::string_view hint);

// Refuses the lists that ReadBoxes() leaves alone, if they are there but do not fit `count` boxes.
absl::Status CheckOtherLists(const ObjectLayout& layout, const Record& record, size_t count);

// As DrawnImage::Of(), which does not matter and so never fails for a record without boxes.
absl::StatusOr<DrawnImage> DrawnImageOf(const ObjectLayout& layout, const Record& record,
                                        Size served);

// All of them, in the record's order; none for an `unlabeled` source. `pipeline` is resolved.
absl::StatusOr<std::vector<StoredObject>> ReadObjects(const v1::Pipeline& pipeline, int source,
                                                      const ObjectLayout& layout,
                                                      const Record& record, Size served);

absl::StatusOr<std::string> ReadSourceId(const ObjectLayout& layout, const Record& record);

}  // namespace ladle
