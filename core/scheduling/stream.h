#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/base/stopwatch.h"
#include "core/batch/batch_maker.h"
#include "core/scheduling/batch_buffer.h"
#include "core/scheduling/memory_budget.h"
#include "core/scheduling/memory_needs.h"
#include "core/scheduling/read_ahead.h"
#include "core/scheduling/worker_pool.h"

namespace ladle {

// Whether a stream ended because it met more bad records than the pipeline allows. A new stream
// would count from zero again, so its client must not open one.
bool IsPastBadRecordLimit(const absl::Status& status);

struct StreamOptions {
  // Caps the batches that are being made, waiting or still in use. Two are allowed, whatever their
  // size, if the budget has room, and so is a stretch.
  size_t prefetch_bytes = 128 << 20;
  // Called, on a worker and with no lock held, when Next() may have something new. Must not block.
  std::function<void()> on_ready = [] {};
  std::shared_ptr<MemoryBudget> budget = std::make_shared<MemoryBudget>();
  // Called in the same way several times a second, as the moment to Pause() a stalled stream.
  std::function<void(MemoryBudget::Pressure)> on_review = [](MemoryBudget::Pressure) {};
  // Makes the batches in memory that can be lent to another process.
  bool shares_memory = false;
};

// Makes the steps that one client asks for and hands them over in that order. A step is started
// only once its records have come and there is memory for its batch. No method blocks. Thread-safe.
//
// A sample may still miss bytes that nobody could plan for, such as those of a substitute. It is
// then parked until they have come, and its worker goes on.
//
// A large sample also needs scratch. If there is none, the sample is parked, and its worker goes on
// to other streams. The budget then grants the scratch, or else the stream retreats: it frees that
// batch and all later ones, and starts the step again once there is room for batch and sample.
class Stream : public WorkerPool::Job,
               public MemoryBudget::Holder,
               public std::enable_shared_from_this<Stream> {
 public:
  // Fails if the budget has no room for it. Close() it before the pool is destroyed.
  static absl::StatusOr<std::shared_ptr<Stream>> Open(BatchMaker maker, WorkerPool& pool,
                                                      StreamOptions options);

  const BatchMaker& maker() const { return maker_; }

  // Asks for more steps. Those past the pipeline's end are left out.
  absl::Status Request(int64_t start_step, int64_t num_steps);

  // The next batch, or null if it is not ready. Its memory goes to a later step when the last
  // reference is dropped, which may be on any thread and after Close(). After an error, only close.
  absl::StatusOr<std::shared_ptr<const Batch>> Next();

  // Whether every step asked for has been handed over.
  bool Drained() const;

  // Frees the batches that have not been handed over, and makes them again after Resume(). The step
  // `unsent`, which has been, then comes first.
  void Pause(std::optional<int64_t> unsent);
  void Resume();
  // Frees a batch that Next() gave and that is still referred to, but for the bytes in `kept`.
  void Discard(const Batch& batch, std::span<const std::string_view> kept);

  // As BatchBuffer's, for a batch that Next() gave. One that is lent makes way for a further step,
  // and its loan ends with the last reference, unless it has been left to the client by then.
  bool Lend(const Batch& batch, BatchBuffer::Give give);
  KeptBatch LeaveToClient(const Batch& batch);

  // The time spent in the budget's queue since the last call.
  double TakeSecondsQueued();

  // Abandons the remaining steps.
  void Close();

  void RunSlice() override;
  bool Review(MemoryBudget::Pressure pressure) override;

 private:
  // A sample that was put aside for want of scratch or of bytes.
  struct Parked {
    size_t bytes = 0;
    // Names the record, in case the memory never comes.
    std::string need;
    // Null once the budget has granted `scratch`.
    std::shared_ptr<const MemoryBudget::Claim> claim = nullptr;
    MemoryBudget::Reservation scratch = {};
    // What it has fetched outside the plan, and whether it still waits for that or an index.
    std::vector<PlannedRead> extras = {};
    bool awaits_bytes = false;
  };

  // A batch being made. Workers claim its samples one at a time.
  struct Work {
    std::unique_ptr<BatchBuffer> buffer;
    std::atomic<int> next_sample = 0;
    // The rest is guarded by the stream's mutex.
    // Null once the batch is complete.
    std::shared_ptr<const ReadPlan> plan;
    // For how long the stream had nothing to do but wait for this step's records.
    double seconds_awaited = 0;
    // What its batch was claimed with, after a retreat.
    size_t headroom = 0;
    // By sample.
    std::map<int, Parked> parked;
    bool abandoned = false;
    int samples_done = 0;
    bool complete = false;
    // The failure of the earliest sample, so that it does not depend on timing.
    absl::Status error;
    int error_sample = 0;
  };

  Stream(BatchMaker maker, WorkerPool& pool, StreamOptions options, const MemoryNeeds& needs);

  void OnReadNews();
  void StartSteps() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Adds a spare buffer if the budget allows. A stream that has none joins the queue instead.
  void Grow() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void AddBuffer(MemoryBudget::Reservation reservation) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void TakeGrant(absl::StatusOr<MemoryBudget::Reservation> grant);
  void LeaveQueue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Call whenever the stream may have begun or ceased to wait for memory.
  void NoteQueued() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  bool HasWaitingSample() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Frees the spare batches, and the started ones but for the first `kept`. Their steps are
  // requested again.
  void PutBackSteps(size_t kept) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // The work that a free worker should take up, or null. Tells the pool if that has changed.
  std::shared_ptr<Work> FindWork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Starts with `granted`, a sample that was parked with these `extras`, if there is one.
  void FillSamples(const std::shared_ptr<Work>& work, const std::shared_ptr<const ReadPlan>& plan,
                   std::optional<int> granted, std::vector<PlannedRead> extras);
  // Counts samples as done, of which the last had this status, and completes the batch after all.
  void FinishSamples(Work& work, int count, int last, absl::Status status);
  void Park(const std::shared_ptr<Work>& work, int sample, Parked parked);
  void ParkForBytes(const std::shared_ptr<Work>& work, int sample, ReadScope& reads);
  void TakeScratch(const std::shared_ptr<Work>& work, int sample,
                   absl::StatusOr<MemoryBudget::Reservation> grant);
  absl::Status CountSkipped(const Batch& batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  BatchBuffer& BufferOf(const Batch& batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Recycle(std::unique_ptr<BatchBuffer> buffer);

  const BatchMaker maker_;
  WorkerPool& pool_;
  const StreamOptions options_;
  const size_t batch_bytes_;
  const std::optional<size_t> shared_bytes_;

  mutable absl::Mutex mu_;
  // Open() sets these two.
  std::optional<ReadAhead> read_ahead_ ABSL_GUARDED_BY(mu_);
  int max_batches_ ABSL_GUARDED_BY(mu_) = 0;
  std::deque<StepRange> requested_ ABSL_GUARDED_BY(mu_);
  // Set while the stream has nothing to do but wait for records.
  std::optional<Stopwatch> awaiting_records_ ABSL_GUARDED_BY(mu_);
  std::deque<std::shared_ptr<Work>> started_ ABSL_GUARDED_BY(mu_);
  std::vector<std::unique_ptr<BatchBuffer>> spare_ ABSL_GUARDED_BY(mu_);
  std::vector<BatchBuffer*> handed_over_ ABSL_GUARDED_BY(mu_);
  // Counts the three above, without those that are discarded or on loan.
  int allocated_ ABSL_GUARDED_BY(mu_) = 0;
  MemoryBudget::Reservation state_ ABSL_GUARDED_BY(mu_);
  // Set while the stream is in the budget's queue.
  std::shared_ptr<const MemoryBudget::Claim> claim_ ABSL_GUARDED_BY(mu_);
  // From a retreat until the step starts again: the scratch that it needs, and for which record.
  size_t headroom_ ABSL_GUARDED_BY(mu_) = 0;
  std::string headroom_need_ ABSL_GUARDED_BY(mu_);
  bool queued_ ABSL_GUARDED_BY(mu_) = false;
  Stopwatch queued_time_ ABSL_GUARDED_BY(mu_);
  double seconds_queued_ ABSL_GUARDED_BY(mu_) = 0;
  Stopwatch since_last_start_ ABSL_GUARDED_BY(mu_);
  // Why the stream cannot get any memory.
  absl::Status shortage_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_set<std::pair<const Dataset*, int64_t>> bad_records_ ABSL_GUARDED_BY(mu_);
  bool runnable_ ABSL_GUARDED_BY(mu_) = false;
  bool paused_ ABSL_GUARDED_BY(mu_) = false;
  bool closed_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace ladle
