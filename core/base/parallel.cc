#include "core/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/base/status.h"

namespace ladle {

absl::Status InParallel(int64_t count, int threads, absl::FunctionRef<absl::Status(int64_t)> work) {
  std::atomic<int64_t> next = 0;
  absl::Mutex mu;
  absl::Status failure;
  int64_t failed = count;
  const auto take_turns = [&] {
    for (int64_t i = next++; i < count; i = next++) {
      const absl::Status status = Guarded([&] { return work(i); });
      if (status.ok()) continue;
      next = count;
      const absl::MutexLock lock(mu);
      if (i < failed) failure = status;
      failed = std::min(failed, i);
    }
  };
  {
    std::vector<std::jthread> others(std::max<int64_t>(std::min<int64_t>(threads, count) - 1, 0));
    for (std::jthread& thread : others) thread = std::jthread(take_turns);
    take_turns();
  }
  return failure;
}

}  // namespace ladle
