#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "core/images/image_loader.h"

namespace ladle {

// Each record that has been visited counts in exactly one of the first eight.
struct WarmUpCounts {
  // Sound images whose seek points were stored now, or had been before.
  int64_t built = 0;
  int64_t already_kept = 0;
  // Sound images that have none: not ordinary JPEGs, or too small.
  int64_t without = 0;
  // Sound images whose seek points the cache did not take.
  int64_t not_stored = 0;
  // Sound images that have a copy in place of seek points, likewise.
  int64_t copies_built = 0;
  int64_t copies_already_kept = 0;
  int64_t copies_not_stored = 0;
  int64_t bad = 0;
  int64_t record_bytes = 0;
  int64_t seek_point_bytes = 0;
};

// Called after each record, by one thread at a time. `verdict` names the place of a bad one.
using WarmUpObserver = std::function<void(const absl::Status& verdict)>;

// Checks every image of a dataset and stores its seek points or its copy, as passes over it would.
// Goes on after a bad record, but stops at any other error.
absl::StatusOr<WarmUpCounts> WarmUp(const ImageLoader& images, int threads,
                                    const WarmUpObserver& observer);

}  // namespace ladle
