#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/batch/batch_maker.h"
#include "core/tools/explain/overlay.h"
#include "ladle/v1/explain.pb.h"

namespace ladle {

// Reads one view's objects back from a row that has been made, so that people see what the trainer
// gets. Adds them to `view`, and returns them for drawing. `class_names` is by `object_index`.
std::vector<ShownObject> TellObjects(const BatchMaker& maker, const Batch& batch, int row,
                                     std::span<const std::string> class_names, Size view_size,
                                     v1::ViewExplanation& view);

}  // namespace ladle
