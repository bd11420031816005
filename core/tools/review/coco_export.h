#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/tools/review/export.h"

namespace ladle {

// Writes a version of boxes as COCO's JSON, and counts the boxes. An image's `id` is its record's
// number and its `file_name` the record's key, so `query` must have keys. A category's `id` is its
// class. Images are the way up that `dataset` serves them. `class_names` may be empty.
absl::StatusOr<int64_t> ExportCoco(const LabelVersion& version, const Dataset& dataset,
                                   const LabelRows::Query& query,
                                   std::span<const std::string> class_names,
                                   const ExportFile& file);

}  // namespace ladle
