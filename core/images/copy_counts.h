#pragma once

#include <atomic>
#include <cstdint>

namespace ladle {

// What has become of copies of images in this process, for the metrics.
struct CopyCounts {
  static CopyCounts& OfProcess() {
    static CopyCounts counts;
    return counts;
  }

  // Read from the cache in place of an image.
  std::atomic<int64_t> used = 0;
  // Made, and taken by the cache or not.
  std::atomic<int64_t> stored = 0;
  std::atomic<int64_t> not_stored = 0;
  // Listed in the cache, but damaged or gone.
  std::atomic<int64_t> lost = 0;
};

}  // namespace ladle
