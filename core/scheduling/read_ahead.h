#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "core/batch/batch_maker.h"
#include "core/scheduling/memory_budget.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {

struct StepRange {
  int64_t next;
  int64_t end;
};

// Gets the records of one stream's next steps into memory before a worker needs them. No method
// blocks. Not thread-safe: the stream calls it under its lock.
//
// The steps that were asked for and have not been taken are cut into parts, each a stretch or a few
// steps. A part goes through these states:
//   planning  Threads of `planners` ask the readers for each record's ranges. For a local disk that
//             tells the kernel to read them, and leaves nothing more to do.
//   planned   It waits for memory. Parts get that in their order.
//   fetching  Its ranges are on their way.
//   ready     Its steps may be taken. It keeps its memory until the last of them has been made.
//
// Nothing waits for memory for ever. If the first part gets none although the stream holds no
// other, parts become shorter, and a single step goes without: its workers then fetch record by
// record.
class ReadAhead {
 public:
  // `on_news` is called, on another thread, when Advance() may have something to do.
  ReadAhead(const BatchMaker& maker, IoThreads& planners, std::shared_ptr<MemoryBudget> budget,
            std::function<void()> on_news);
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead();

  int64_t stretch_steps() const { return stretch_steps_; }

  // Between calls, `requested` may only grow at its end, and lose its first step to Take().
  void Advance(const std::deque<StepRange>& requested);
  // Whether the first step's records have come.
  bool IsReady() const;
  // The plan by which to read that step. Drop it as soon as the step is made.
  std::shared_ptr<const ReadPlan> Take();
  // Cancels all parts, after which `requested` may change in any way.
  void Clear();

  // Calls both on a planner's thread, and keeps the pipeline alive until then.
  void RunErrand(std::function<void()> errand, std::function<void()> on_done) const;

  bool HoldsMemory() const { return *held_bytes_ > 0; }
  // Why the first step's records will not come. Logs a silence that may yet end.
  absl::Status Check() const;

 private:
  struct Planner;
  struct Part;

  void AddParts(const std::deque<StepRange>& requested);
  // False if the part has to wait, or has been cleared.
  bool StartFetching(Part& part, bool is_first);

  const std::shared_ptr<const Planner> planner_;
  const std::shared_ptr<MemoryBudget> budget_;
  const int64_t stretch_steps_;
  // Of parts that have been taken too.
  const std::shared_ptr<std::atomic<size_t>> held_bytes_ = std::make_shared<std::atomic<size_t>>(0);
  std::deque<std::shared_ptr<Part>> parts_;
  // The most steps of a part; it falls when memory is short.
  int64_t max_steps_;
};

}  // namespace ladle
