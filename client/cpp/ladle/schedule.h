// Decides which replica is asked for which step. client/python/ladle/_schedule.py does the same.

#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "ladle/failures.h"

namespace ladle::client {

// One replica's part in a schedule.
//
// Steps are left to a trusted lane alone. Any other is on trial: it gets copies of steps, so that
// it cannot hold the trainer up, and is trusted once it delivers one.
struct Lane {
  bool trusted = false;
  // Steps asked for and not yet received, in the order they will come.
  std::deque<int64_t> queue = {};
  // Seconds that a batch takes; 0 if unknown.
  double pace = 0;
  // When the first step in the queue became the replica's to deliver, or the queue emptied.
  double since = 0;
  // Set while we, not the replica, hold that step up.
  std::optional<double> held_since = {};
  // How long we have held up that step, and the one before it.
  double held_for = 0;
  double head_start = 0;
  bool reading = false;
  bool late = false;
  bool delivered = false;
  Failures failures = {};
  std::optional<int64_t> failed_step = {};
  // For the caller to report and clear: a step in which it skipped more rows than another lane,
  // and one whose skipped rows no other lane could check.
  std::optional<int64_t> outdone_step = {};
  std::optional<int64_t> unchecked_step = {};
};

// At most `window` batches after the trainer's next are received. More steps than that are asked
// for when there are several replicas; those wait at the servers until they fit. Holds no lock,
// thread or clock.
//
// Skipped rows may come from one replica's damaged copy, so a batch that has some is in doubt until
// a second lane has made it, or the trainer needs it and no other lane can.
class Schedule {
 public:
  // What to do with a batch whose header has come.
  enum class Verdict { kRead, kSkip, kWait };

  Schedule(int64_t start, int64_t end, int window)
      : end_(end), window_(window), next_step_(start), released_(start) {}

  // They must live until they are replaced.
  void set_lanes(std::vector<Lane*> lanes) { lanes_ = std::move(lanes); }
  int64_t next_step() const { return next_step_; }

  // The steps to ask each lane for now. With `failed_before`, lanes that failed before that time
  // get one more try, and no others do.
  std::vector<std::vector<int64_t>> Assign(double now, std::optional<double> failed_before = {});

  // On the first step in the lane's queue.
  Verdict Judge(const Lane& lane) const;
  // Gives the verdict and notes it. After kWait, call again once that has changed.
  Verdict Admit(Lane& lane, double now) const;
  // The lane has read or skipped a batch. Returns whether to keep it, in place of any before it.
  bool Finish(Lane& lane, double now, int skipped_rows = 0);
  // The lane's stream has ended.
  static void Fail(Lane& lane, const absl::Status& error, double now);
  // The trainer has taken the next step.
  void Take() { arrived_.erase(next_step_++); }

  // Whether the batch that was kept for the step may yet be replaced.
  bool InDoubt(int64_t step) const { return doubts_.contains(step); }
  // Whether every replica has refused the trainer's next step.
  bool AllRefuse() const;

 private:
  using Asks = std::vector<std::vector<int64_t>>;

  struct Doubt {
    // Only for comparing, as it may have gone.
    const Lane* lane;
    int skipped_rows;
  };

  int64_t last_held() const { return next_step_ + window_; }
  bool IsMissing(int64_t step) const { return step >= next_step_ && !arrived_.contains(step); }

  void Review(Lane& lane, double now, double best_pace) const;
  std::vector<int64_t> FreeSteps(double now) const;
  void Share(const std::vector<int64_t>& steps, int run, double best_pace, Asks& asks) const;
  void HoldTrials(double now, std::optional<double> failed_before, bool alone, Asks& asks) const;
  void CheckDoubts(double now, Asks& asks);
  bool Weigh(Lane& lane, int64_t step, int skipped_rows);
  void Enqueue(Lane& lane, std::vector<int64_t>& steps, double now) const;

  const int64_t end_;
  const int window_;
  std::vector<Lane*> lanes_;
  int64_t next_step_;
  int64_t released_;
  std::set<int64_t> arrived_;
  std::map<int64_t, Doubt> doubts_;
  double spared_until_ = kLongAgo;
};

}  // namespace ladle::client
