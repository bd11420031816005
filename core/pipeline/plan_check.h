#pragma once

#include "absl/status/status.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// Fails with FAILED_PRECONDITION, naming each difference, unless the two plans give the same
// batches. Where a stream ends and what it does about bad records may differ, as may dataset names.
absl::Status CheckSameBatches(const v1::Plan& expected, const v1::Plan& actual);

}  // namespace ladle
