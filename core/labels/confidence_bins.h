// How reports count confidences: in bins that start at 0, 0.05, and so on.

#pragma once

#include <algorithm>

namespace ladle {

inline constexpr int kConfidenceBins = 20;

inline int ConfidenceBin(float confidence) {
  return std::min(static_cast<int>(confidence * kConfidenceBins), kConfidenceBins - 1);
}

}  // namespace ladle
