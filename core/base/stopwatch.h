#pragma once

#include <chrono>
#include <utility>

namespace ladle {

// Measures seconds on the monotonic clock, from its construction.
class Stopwatch {
 public:
  double Elapsed() const { return Seconds(Clock::now() - start_).count(); }

  // Returns the time elapsed and starts again.
  double Lap() {
    const Clock::time_point previous = std::exchange(start_, Clock::now());
    return Seconds(start_ - previous).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  Clock::time_point start_ = Clock::now();
};

}  // namespace ladle
