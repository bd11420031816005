#pragma once

#include "absl/status/statusor.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// Checks a pipeline's own fields, fills in their defaults and turns `data_ratio` into `rows`.
// Resolving a resolved pipeline changes nothing. Ops and views are checked by BuildViewTrees().
absl::StatusOr<v1::Pipeline> Resolve(v1::Pipeline pipeline);

// In a resolved pipeline, false for a source that is turned off.
inline bool IsActive(const v1::Source& source) { return !source.has_rows() || source.rows() > 0; }

// Names of datasets, pipelines and views end up in logs, metrics and batches.
absl::Status CheckName(std::string_view name);

}  // namespace ladle
