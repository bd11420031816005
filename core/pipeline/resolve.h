#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// Checks a pipeline's own fields, fills in their defaults and turns `data_ratio` into `rows`.
// Resolving a resolved pipeline changes nothing.
absl::StatusOr<v1::Pipeline> Resolve(v1::Pipeline pipeline);

// In a resolved pipeline, false for a source that is turned off.
inline bool IsActive(const v1::Source& source) { return !source.has_rows() || source.rows() > 0; }

// A source's own setting, or else its pipeline's.
int RepeatsOf(const v1::Pipeline& resolved, const v1::Source& source);
bool IsReadInRuns(const v1::Pipeline& resolved, const v1::Source& source);

// The setting or op that makes a row with an element for each class. Empty if there is none.
std::string_view WhatNeedsNumClasses(const v1::Pipeline& pipeline);
inline bool LacksNumClasses(const v1::Pipeline& pipeline) {
  return pipeline.num_classes() == 0 && !WhatNeedsNumClasses(pipeline).empty();
}

// The rows that each record fills, which the pipeline's sources agree on once it is resolved.
int RowsPerSample(const v1::Pipeline& pipeline, const v1::Source& source);

}  // namespace ladle
