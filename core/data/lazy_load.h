#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace ladle {

// Sees to it that a part of an index is loaded once, by the first call that needs it. Thread-safe.
//
// A failure is repeated for a moment without another try, since each sample asks several times and
// a failing bucket is slow to say so. DATA_LOSS is repeated for good.
class LazyLoad {
 public:
  // Once this is true, what was loaded never changes and needs no lock.
  bool done() const { return done_.load(std::memory_order_acquire); }
  void MarkDone() { done_.store(true, std::memory_order_release); }

  // Calls `load` unless that has succeeded. A worker, which must not wait, gets UNAVAILABLE and
  // leaves `load` to its ReadScope, so `load` may refer only to what the dataset owns. `path` is
  // the file that a plan blames if storage cannot be reached.
  absl::Status Run(const std::string& path, const std::function<absl::Status()>& load);

 private:
  absl::Status Wait(const std::function<absl::Status()>& load);
  // OK if there is none, or if another thread is loading.
  absl::Status RecentFailure();

  std::atomic<bool> done_ = false;
  absl::Mutex mu_;
  absl::Status failure_ ABSL_GUARDED_BY(mu_);
  absl::Time retry_time_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
};

}  // namespace ladle
