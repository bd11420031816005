#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/batch/batch_maker.h"
#include "core/scheduling/worker_pool.h"

namespace ladle {

struct StreamOptions {
  // Caps the batches that are being made, waiting or still in use. Two are allowed, whatever their
  // size.
  size_t prefetch_bytes = 128 << 20;
  // Called, on a worker and with no lock held, when Next() may have something new. Must not block.
  std::function<void()> on_ready = [] {};
};

// Makes the steps that one client asks for and hands them over in that order. A step is started
// only once there is memory for it. No method blocks. Thread-safe.
class Stream : public WorkerPool::Job, public std::enable_shared_from_this<Stream> {
 public:
  // Create with std::make_shared, and Close() it before the pool is destroyed.
  Stream(BatchMaker maker, WorkerPool& pool, StreamOptions options);

  const BatchMaker& maker() const { return maker_; }

  // Asks for more steps. Those past the pipeline's end are left out.
  absl::Status Request(int64_t start_step, int64_t num_steps);

  // The next batch, or null if it is not ready. Its memory goes to a later step when the last
  // reference is dropped, which may be on any thread and after Close(). After an error, only close.
  absl::StatusOr<std::shared_ptr<const Batch>> Next();

  // Whether every step asked for has been handed over.
  bool Drained() const;

  // Abandons the remaining steps.
  void Close();

  void RunSlice() override;

 private:
  struct StepRange {
    int64_t next;
    int64_t end;
  };

  // A batch being made. Workers claim its samples one at a time.
  struct Work {
    std::unique_ptr<Batch> batch;
    std::atomic<int> next_sample = 0;
    // The rest is guarded by the stream's mutex.
    bool prefetched = false;
    int samples_done = 0;
    bool complete = false;
    // The failure of the earliest sample, so that it does not depend on timing.
    absl::Status error;
    int error_sample = 0;
  };

  void StartSteps() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // The work that a free worker should take up, or null. Tells the pool if that has changed.
  std::shared_ptr<Work> FindWork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void FillSamples(Work& work);
  absl::Status CountSkipped(const Batch& batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Recycle(std::unique_ptr<Batch> batch);

  const BatchMaker maker_;
  WorkerPool& pool_;
  const StreamOptions options_;
  const int max_batches_;

  mutable absl::Mutex mu_;
  std::deque<StepRange> requested_ ABSL_GUARDED_BY(mu_);
  std::deque<std::shared_ptr<Work>> started_ ABSL_GUARDED_BY(mu_);
  std::vector<std::unique_ptr<Batch>> spare_ ABSL_GUARDED_BY(mu_);
  int allocated_ ABSL_GUARDED_BY(mu_) = 0;
  absl::flat_hash_set<std::pair<const Dataset*, int64_t>> bad_records_ ABSL_GUARDED_BY(mu_);
  bool runnable_ ABSL_GUARDED_BY(mu_) = false;
  bool closed_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace ladle
