// Decides which replica is asked for which step. client/python/ladle/_schedule.py must decide
// alike, so the tests of both replay tests/client/schedule_scenarios.txt.

#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ladle/failures.h"

namespace ladle::client {

// What a schedule knows of one replica. Times are in seconds.
struct Lane {
  // What every rank calls the replica.
  std::string label = {};
  // A lane that is not trusted is on probation.
  bool trusted = false;
  // The steps that were asked for and have not been received, in the order that they will come.
  std::deque<int64_t> queue = {};
  // A moving average of the time that a batch takes; 0 until the first has come.
  double pace = 0;
  // When the first step in the queue became the replica's to deliver, or the queue emptied.
  double since = 0;
  // Set while that step is held: its header has come, and the client is not yet reading the rest.
  std::optional<double> held_since = {};
  // How long that step, and the one before it, were held. This does not count against the replica.
  double held_for = 0;
  double head_start = 0;
  // Whether that step's batch is being read, and whether it is overdue.
  bool reading = false;
  bool late = false;
  // Whether the current stream has delivered any batch.
  bool delivered = false;
  Failures failures = {};
  // The step that was due when the last stream ended.
  std::optional<int64_t> failed_step = {};
  // The caller reports and clears these two: a step in which this replica skipped more rows than
  // another, and one whose skipped rows no other replica could check.
  std::optional<int64_t> damaged_step = {};
  std::optional<int64_t> unchecked_step = {};
};

// Balances one rank's steps over its replicas. It does no I/O and reads no clock: the caller tells
// it what has happened, and sends the requests that it returns. Not thread-safe.
//
// A lane is in one of three states:
//   trusted       It gets steps of its own, the more the faster it is. It loses that trust by being
//                 late, by being much slower than the best, or by failing with steps to deliver.
//   on probation  It gets only hedged requests, copies of steps that others are making, so it
//                 cannot hold the trainer up. Delivering makes it trusted.
//   backing off   It has failed, and is asked for nothing until its retry time.
//
// A step is missing until a batch of it is kept, and has then arrived. If that batch has skipped
// rows, which may come from one replica's damaged copy, the step is first in doubt: until a second
// lane has made it too, or the trainer needs it and no other lane can.
//
// Where steps share their reads in stretches, whole stretches are asked for, so far ahead that a
// replica reads its next while it makes one. They go round the replicas in the order of their
// labels, so that all ranks choose alike without a word between them. Only the stretches of a lane
// that is not trusted, or far too slow, go to others.
//
// Invariants:
// - No batch more than `window` steps past the trainer's next is read, which bounds the memory.
//   With several replicas, further steps are asked for, and their batches wait at the servers.
// - A lane delivers in the order of its queue, so a batch that waits must never block an earlier
//   step behind it. Enqueue() sees to that.
// - A kept batch is replaced only while it is in doubt, and only by one with fewer skipped rows.
class Schedule {
 public:
  // What to do with a batch whose header has come.
  enum class Verdict { kRead, kSkip, kWait };

  Schedule(int64_t start, int64_t end, int window, int64_t stretch = 0)
      : end_(end), window_(window), stretch_(stretch), next_step_(start), horizon_(start) {}

  // Each lane must live until a later call leaves it out.
  void SetLanes(std::vector<Lane*> lanes);
  int64_t next_step() const { return next_step_; }

  // Returns the steps to ask each lane for now. With `failed_before`, lanes that failed before that
  // time get one more try, and no others do.
  std::vector<std::vector<int64_t>> Assign(double now, std::optional<double> failed_before = {});

  // Gives the verdict on the first step in the lane's queue, and changes nothing.
  Verdict Judge(const Lane& lane) const;
  // Gives that verdict and notes it. After kWait, call again once Judge() says otherwise.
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

  // The first batch of a step that is in doubt.
  struct Doubt {
    // Null once the lane that made it has left.
    Lane* lane;
    int skipped_rows;
  };

  int64_t last_in_window() const { return next_step_ + window_; }
  bool IsMissing(int64_t step) const { return step >= next_step_ && !arrived_.contains(step); }

  double least_patience() const;
  double Patience(double pace) const;
  bool CanCheck(const Lane& lane, double now) const;
  void ReviewTrust(Lane& lane, double now, double best_pace) const;
  std::vector<int64_t> FreeSteps(double now) const;
  void Share(const std::vector<int64_t>& steps, int run, double best_pace, Asks& asks) const;
  void ShareStretches(const std::vector<int64_t>& steps, double best_pace, Asks& asks) const;
  void Hedge(double now, std::optional<double> failed_before, bool none_trusted, Asks& asks) const;
  void CheckDoubts(double now, Asks& asks);
  bool KeepIfBest(Lane& lane, int64_t step, int skipped_rows);
  void Enqueue(Lane& lane, std::vector<int64_t>& steps, double now) const;

  const int64_t end_;
  const int window_;
  const int64_t stretch_;
  std::vector<Lane*> lanes_;
  int64_t next_step_;
  // Only steps before this one are asked for. It never moves back.
  int64_t horizon_;
  std::set<int64_t> arrived_;
  std::map<int64_t, Doubt> doubts_;
  // Until this time, lanes on probation keep the steps that they have.
  double grace_until_ = kLongAgo;
};

}  // namespace ladle::client
