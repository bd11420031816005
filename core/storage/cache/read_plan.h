// How reads of slow files are planned and made. File::Prefetch() adds a range to the plan that its
// thread is collecting, and File::ReadAt() takes the bytes from the plan that its thread is reading
// by. So the layers between, which turn records into ranges, need not know of plans.

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "core/storage/cache/fetcher.h"

namespace ladle {

// What a reader tells about its order, which decides what is fetched beyond the ranges themselves.
struct ReadOrder {
  // How much is read before the same blocks are wanted again. They are stored if that fits.
  uint64_t reuse_bytes = UINT64_MAX;
  // Whether any block that is stored will save many requests, so that a part is worth storing.
  bool is_scattered = false;
  // Whether what is stored is read at once, so that it is better held in memory too.
  bool is_imminent = false;
  // Above 1 if the other ranks want the neighbouring records at about the same time.
  int ranks = 1;
  int rank = 0;
};

// A range that is on its way or has come.
struct PlannedRead {
  Want want;
  std::shared_ptr<Fetcher> fetcher;
  std::shared_ptr<Fetcher::Fetch> fetch = nullptr;
};

// Ranges that will be read soon. They are first collected, then coalesced, then started, and held
// in memory as long as the plan lasts. Dropping it cancels what nobody else wants. Create with
// std::make_shared. Threads may collect at once, and may read by it at once after Start().
class ReadPlan : public std::enable_shared_from_this<ReadPlan> {
 public:
  // Adds the ranges for which `announce` calls File::Prefetch(). It may wait for storage.
  void Collect(const ReadOrder& order, absl::FunctionRef<void()> announce);
  // Joins neighbours into single requests. Returns the bytes that the plan will hold.
  size_t Coalesce();
  // Leaves out what exceeds `max_bytes`. Unless the plan is done on return, `on_news` is called on
  // another thread once it is, and before that if it meets a fault.
  void Start(size_t max_bytes, IoThreads::Turn turn, const std::function<void()>& on_news);

  bool done() const { return pending_ == 0; }
  // Not OK, and naming a file, if storage could not be reached. Other errors come up in the reads.
  absl::Status fault() const;

  struct Silence {
    absl::Duration duration = absl::ZeroDuration();
    std::string path = {};
  };
  // Of the origins that the plan waits for, the one that has been silent longest, and a file there.
  Silence LongestSilence() const;

  // For files. The order of the plan that this thread is collecting, or null if there is none.
  static const ReadOrder* Collecting();
  static void Add(PlannedRead read);
  // For a small file beside the data, of which no more than `bytes` are ever read. What `announce`
  // adds is stored if those fit, however large the data is.
  static void AddWithin(uint64_t bytes, absl::FunctionRef<void()> announce);
  // For a reader that needs storage to tell where a record lies. If that could not be reached, the
  // plan that this thread is collecting has a fault, so that no worker goes on to wait for it too.
  static void NoteFault(const std::string& path, const absl::Status& status);
  // Null if no read covers the whole range.
  const PlannedRead* Find(uint64_t file, uint64_t offset, size_t bytes) const;

 private:
  void NoteOutcome(const std::string& path, const absl::Status& status);

  mutable absl::Mutex mu_;
  // Under the lock while they are collected. Coalesce() sorts them.
  std::vector<PlannedRead> reads_;
  std::atomic<int64_t> pending_ = 1;
  absl::Status fault_ ABSL_GUARDED_BY(mu_);
};

// While it lasts, says how its thread reads slow files. Without one, a read that misses the cache
// is a request of its own.
class ReadScope {
 public:
  enum class Mode : uint8_t {
    // Reads wait for their bytes.
    kWaiting,
    // They also go through files in order, so a miss fetches its whole block.
    kInOrder,
    // A read whose bytes are missing starts to fetch them, and fails. See awaited().
    kNeverWaiting,
  };

  // `plan` may be null. `extras` are those of an earlier attempt.
  explicit ReadScope(Mode mode, std::shared_ptr<const ReadPlan> plan = nullptr,
                     std::vector<PlannedRead> extras = {});
  ReadScope(const ReadScope&) = delete;
  ReadScope& operator=(const ReadScope&) = delete;
  ~ReadScope();

  // Null if the thread has none.
  static ReadScope* Current();
  Mode mode() const { return mode_; }

  // Whether a read has failed only because its bytes had not come. Try again with the same extras
  // once the errand has been run, or without one, once the last of them is done.
  bool awaited() const { return awaited_; }
  // What Postpone() was last given, if anything.
  std::function<void()> TakeErrand() { return std::move(errand_); }
  // What was fetched outside the plan.
  std::vector<PlannedRead> TakeExtras() { return std::move(extras_); }

  // For a reader whose scope is never waiting. Leaves `errand` to a thread that may wait, and gives
  // the error that awaited() explains.
  absl::Status Postpone(std::function<void()> errand);

  // For files. The results last until the next call.
  const PlannedRead* Find(uint64_t file, uint64_t offset, size_t bytes) const;
  const PlannedRead& AddExtra(PlannedRead read);
  // Returns once the read is done, or else with the error that awaited() explains.
  absl::Status Await(const PlannedRead& read);

 private:
  const Mode mode_;
  const std::shared_ptr<const ReadPlan> plan_;
  std::vector<PlannedRead> extras_;
  std::function<void()> errand_;
  bool awaited_ = false;
  ReadScope* const outer_;
};

// Plans the reads of a job that takes items in rising order, some groups ahead. Thread-safe.
class Lookahead {
 public:
  // `announce` calls File::Prefetch() for one item.
  Lookahead(int64_t items, int64_t group_items, std::function<void(int64_t item)> announce)
      : items_(items), group_items_(group_items), announce_(std::move(announce)) {}

  // The scope in which to read the item.
  ReadScope For(int64_t item);

 private:
  const int64_t items_;
  const int64_t group_items_;
  const std::function<void(int64_t)> announce_;
  absl::Mutex mu_;
  std::map<int64_t, std::shared_ptr<const ReadPlan>> by_group_ ABSL_GUARDED_BY(mu_);
  int64_t next_group_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace ladle
