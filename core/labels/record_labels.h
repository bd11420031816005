#pragma once

#include "absl/container/inlined_vector.h"
#include "core/records/dataset.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

using Classes = absl::InlinedVector<int, 2>;

// The example's classes, checked as `pipeline` asks. Only an evaluation does without the feature.
absl::StatusOr<Classes> ReadClasses(const Dataset& dataset, const Example& example,
                                    const v1::Pipeline& pipeline);

}  // namespace ladle
