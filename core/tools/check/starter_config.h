#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "core/tools/check/census.h"

namespace ladle {

// A config, as YAML, with the dataset and a usual training pipeline that suits what it holds. The
// dataset's paths start at the working folder, and the config means the same wherever it is saved.
// `most_objects` is the number in the record that has the most. `mask_classes` is the number of
// classes in its masks, or 0 without any.
absl::StatusOr<std::string> StarterConfig(const Dataset& dataset, const Census& census,
                                          int64_t most_objects, int mask_classes);

}  // namespace ladle
