// What `ladle labels show` and `diff` print. Tables stop after `max_rows`.

#pragma once

#include <string>

#include "core/tools/review/review.h"

namespace ladle {

// The histogram of confidences, and the counts by class.
std::string DescribeLabels(const Review& review, size_t max_rows);

// The review must have an older version.
std::string DescribeChanges(const Review& review, size_t max_rows);

}  // namespace ladle
