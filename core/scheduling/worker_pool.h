#pragma once

#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/storage/io_threads.h"

namespace ladle {

// Threads shared by all streams. A free thread goes to the runnable job that has had the least
// time, so busy jobs get equal time however costly their images are. Thread-safe.
class WorkerPool {
 public:
  class Job {
   public:
    virtual ~Job() = default;
    // Does about a millisecond of work, if there is any. Several threads may call at once.
    virtual void RunSlice() = 0;

   private:
    friend class WorkerPool;
    // Guarded by the pool's mutex.
    double seconds_used_ = 0;
  };

  explicit WorkerPool(int threads);
  // Waits for the slices that are running.
  ~WorkerPool();

  // The CPUs that this process may use, given its affinity and its container's quota.
  static int DefaultThreads();

  // The pool keeps a job alive while it is runnable or running. Calls must alternate.
  void Resume(std::shared_ptr<Job> job);
  void Suspend(const Job& job);

  // For what jobs must not do on a worker, since it may wait for storage.
  IoThreads& planners() { return planners_; }

  int threads() const { return static_cast<int>(threads_.size()); }
  // Summed over the threads.
  double busy_seconds() const;

 private:
  void Work(int workers);
  // A null job after `timeout`, and nothing once the pool is stopping.
  std::optional<std::shared_ptr<Job>> WaitForJob(absl::Duration timeout);

  mutable absl::Mutex mu_;
  absl::CondVar changed_;
  std::vector<std::shared_ptr<Job>> runnable_ ABSL_GUARDED_BY(mu_);
  // The time used by the job chosen last. A job that has been idle catches up to it, so that it
  // cannot save up time and then shut the others out.
  double fair_clock_ ABSL_GUARDED_BY(mu_) = 0;
  double busy_seconds_ ABSL_GUARDED_BY(mu_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::vector<std::thread> threads_;
  IoThreads planners_;
};

}  // namespace ladle
