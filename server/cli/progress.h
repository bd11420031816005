#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/synchronization/mutex.h"
#include "core/base/stopwatch.h"

namespace ladle {

// Shows on standard error how far a job is: as a bar on a terminal, and elsewhere as a line every
// few seconds. The bar goes away on destruction. Thread-safe.
class Progress {
 public:
  Progress(std::string name, int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Advance();
  // Writes a line to standard output, clear of the bar.
  void Print(std::string_view line);

 private:
  void Draw() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const std::string name_;
  const int64_t total_;
  const bool on_terminal_;
  const Stopwatch stopwatch_;
  std::atomic<int64_t> done_ = 0;
  // In seconds on the stopwatch.
  std::atomic<double> next_drawing_;
  absl::Mutex mu_;
};

}  // namespace ladle
