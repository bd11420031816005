#pragma once

#include <chrono>
#include <limits>

namespace ladle::client {

using Seconds = std::chrono::duration<double>;

inline constexpr double kLongAgo = -std::numeric_limits<double>::infinity();

// Seconds on a clock that never goes back.
inline double Now() { return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace ladle::client
