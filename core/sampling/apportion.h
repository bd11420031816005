#pragma once

#include <vector>

namespace ladle {

// These keep the exact arithmetic within 128 bits.
inline constexpr int kMaxGlobalBatchSize = 1 << 20;
inline constexpr double kMaxDataRatio = 1e6;

// Splits `total` rows in proportion to `ratios`, by largest remainder with ties to the earlier one.
// Each ratio counts as the decimal that was written, so 0.6 is exactly 3/5. One must be above 0.
std::vector<int> Apportion(int total, const std::vector<double>& ratios);

}  // namespace ladle
