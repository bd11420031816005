#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace ladle {

// Calls `work` with each number below `count`, in rising order, on up to `threads` threads of its
// own. Starts no more after a failure, and returns the failure of the lowest number.
absl::Status InParallel(int64_t count, int threads, absl::FunctionRef<absl::Status(int64_t)> work);

}  // namespace ladle
