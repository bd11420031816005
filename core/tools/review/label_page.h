#pragma once

#include <cstdint>
#include <vector>

#include "core/tools/review/page.h"
#include "core/tools/review/review.h"

namespace ladle {

struct PageOptions {
  // Of the classes. A quarter as many again may show records that changed class.
  int64_t max_images = 4000;
  // If there are any, only these classes get images.
  std::vector<int> classes = {};
};

Page PageOf(const Review& review, const PageOptions& options);

}  // namespace ladle
