#include "ladle/schedule.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <tuple>

namespace ladle::client {
namespace {

// A batch is overdue after this long, or after this many of its replica's usual times if longer.
constexpr double kLeastPatienceSeconds = 0.5;
constexpr double kPatiencePaces = 4;
// The first batch of a stretch waits for the reads of all, and asking elsewhere would repeat them.
constexpr double kLeastPatienceSecondsInStretches = 5;
constexpr int kStretchesPerReplica = 2;
// Each further replica adds this many steps to those asked for: one to make while one is sent.
constexpr int kStepsPerReplica = 2;
// A batch in doubt does not wait for a lane that has delivered nothing for this long.
constexpr double kCheckSeconds = 10;

// Whether a lane's backoff is over. A refusal of one step says nothing of another that is `needed`.
bool IsDue(const Lane& lane, double now, std::optional<double> failed_before,
           std::optional<int64_t> needed) {
  const Failures& failures = lane.failures;
  if (failures.error.ok()) return true;
  if (needed && IsRefusal(failures.error) && lane.failed_step != needed) return true;
  return failed_before ? failures.last_at < *failed_before : now >= failures.RetryAt();
}

}  // namespace

void Schedule::SetLanes(std::vector<Lane*> lanes) {
  lanes_ = std::move(lanes);
  // A new lane may get the address of one that has left, and must not be taken for it.
  for (auto& [step, doubt] : doubts_) {
    if (std::ranges::count(lanes_, doubt.lane) == 0) doubt.lane = nullptr;
  }
}

Schedule::Asks Schedule::Assign(double now, std::optional<double> failed_before) {
  double best_pace = 0;
  for (const Lane* lane : lanes_) {
    if (!lane->trusted || lane->pace == 0) continue;
    best_pace = best_pace > 0 ? std::min(best_pace, lane->pace) : lane->pace;
  }
  for (Lane* lane : lanes_) ReviewTrust(*lane, now, best_pace);
  const int trusted = std::ranges::count_if(lanes_, &Lane::trusted);
  // A request costs about as much as a small batch, so several steps share one.
  const int run = std::max(1, window_ / (4 * std::max(1, trusted)));
  const int64_t limit =
      stretch_ > 0
          ? (last_in_window() / stretch_ + int64_t{kStretchesPerReplica} * std::max(1, trusted)) *
                stretch_
          : last_in_window() + 1 + kStepsPerReplica * std::max(0, trusted - 1);
  if (stretch_ > 0 || limit - horizon_ >= run || limit >= end_) {
    horizon_ = std::max(horizon_, std::min(limit, end_));
  }
  Asks asks(lanes_.size());
  if (trusted > 0 && stretch_ > 0) ShareStretches(FreeSteps(now), best_pace, asks);
  if (trusted > 0 && stretch_ == 0) Share(FreeSteps(now), run, best_pace, asks);
  if (trusted < lanes_.size()) Hedge(now, failed_before, trusted == 0, asks);
  CheckDoubts(now, asks);
  for (size_t i = 0; i < lanes_.size(); ++i) {
    if (!asks[i].empty()) Enqueue(*lanes_[i], asks[i], now);
  }
  return asks;
}

Schedule::Verdict Schedule::Judge(const Lane& lane) const {
  const int64_t step = lane.queue.front();
  if (!IsMissing(step) || (InDoubt(step) && doubts_.at(step).lane == &lane)) return Verdict::kSkip;
  if (step > last_in_window()) {
    return std::ranges::count(lane.queue, step) > 1 ? Verdict::kSkip : Verdict::kWait;
  }
  for (const Lane* other : lanes_) {
    const bool same = other != &lane && other->reading && other->queue.front() == step;
    if (same && !other->late && (other->trusted || !lane.trusted)) return Verdict::kWait;
  }
  return Verdict::kRead;
}

Schedule::Verdict Schedule::Admit(Lane& lane, double now) const {
  const Verdict verdict = Judge(lane);
  const double held = now - lane.held_since.value_or(now);
  lane.since += held;
  lane.held_for += held;
  lane.held_since = verdict == Verdict::kWait ? std::optional(now) : std::nullopt;
  lane.reading = verdict == Verdict::kRead;
  return verdict;
}

bool Schedule::Finish(Lane& lane, double now, int skipped_rows) {
  const int64_t step = lane.queue.front();
  lane.queue.pop_front();
  const bool keep = lane.reading && IsMissing(step) && KeepIfBest(lane, step, skipped_rows);
  double took = std::max(now - lane.since, 1e-6);
  if (lane.pace > 0) {
    // The replica may have made this batch during any part of the time that we held up the last.
    took = std::clamp(lane.pace, took, took + lane.head_start);
    // One freeze must not make us as patient with the next.
    took = std::min(took, Patience(lane.pace));
  }
  lane.pace = lane.trusted && lane.pace > 0 ? 0.7 * lane.pace + 0.3 * took : took;
  if (lane.late && std::ranges::none_of(lanes_, &Lane::trusted)) {
    // What held up every replica is probably over, so the rest get a moment to show it.
    grace_until_ = now + least_patience();
  }
  lane.since = now;
  lane.head_start = lane.queue.empty() ? 0 : lane.held_for;
  lane.held_for = 0;
  // A lane that is back from a freeze must first get through the steps that others took over.
  lane.trusted = lane.trusted || lane.queue.empty() || IsMissing(lane.queue.front());
  lane.delivered = true;
  lane.reading = lane.late = false;
  lane.failures.error = absl::OkStatus();
  return keep;
}

void Schedule::Fail(Lane& lane, const absl::Status& error, double now) {
  // A server may close a paused trainer's stream, so only a fruitless one counts against it.
  if (IsRefusal(error) || !lane.delivered) lane.failures.Note(error, now);
  lane.failed_step = lane.queue.empty() ? std::nullopt : std::optional(lane.queue.front());
  lane.trusted = lane.trusted && lane.queue.empty() && lane.failures.error.ok();
  lane.queue.clear();
  lane.held_since.reset();
  lane.held_for = lane.head_start = 0;
  lane.reading = lane.late = lane.delivered = false;
}

bool Schedule::AllRefuse() const {
  return !lanes_.empty() && std::ranges::all_of(lanes_, [&](const Lane* lane) {
    return IsRefusal(lane->failures.error) && lane->failed_step == next_step_;
  });
}

double Schedule::least_patience() const {
  return stretch_ > 0 ? kLeastPatienceSecondsInStretches : kLeastPatienceSeconds;
}

double Schedule::Patience(double pace) const {
  return std::max(least_patience(), kPatiencePaces * pace);
}

bool Schedule::CanCheck(const Lane& lane, double now) const {
  const bool stuck = !lane.queue.empty() && !lane.held_since &&
                     now - lane.since > std::max(kCheckSeconds, Patience(lane.pace));
  return lane.failures.error.ok() && !stuck;
}

void Schedule::ReviewTrust(Lane& lane, double now, double best_pace) const {
  const double pace = lane.pace > 0 ? lane.pace : best_pace;
  const double waited = now - lane.since;
  if (lane.queue.empty()) {
    // A slow lane that is passed over would never show that it has got faster.
    if (pace > 2 * best_pace && waited > std::clamp(kPatiencePaces * pace, 1.0, 10.0)) {
      lane.trusted = false;
    }
  } else if (!lane.held_since) {
    // A lane that holds the trainer up is measured against the best.
    const bool needed = std::ranges::count(lane.queue, next_step_) > 0;
    const double backlog = lane.queue.size() * pace - waited;
    // Within a stretch the pace swings too much for this, so ShareStretches() judges instead.
    if (needed && stretch_ == 0 && backlog > Patience(lane.queue.size() * best_pace))
      lane.trusted = false;
    lane.late = waited > Patience(needed ? std::min(pace, best_pace) : pace);
    lane.trusted = lane.trusted && !lane.late;
  }
}

// Returns the steps that are still to come, and that no lane is relied on for.
std::vector<int64_t> Schedule::FreeSteps(double now) const {
  std::vector<bool> covered(horizon_ - next_step_);
  for (const Lane* lane : lanes_) {
    if (!lane->trusted && now >= grace_until_) continue;
    for (const int64_t step : lane->queue) {
      if (step >= next_step_) covered[step - next_step_] = true;
    }
  }
  std::vector<int64_t> steps;
  for (int64_t step = next_step_; step < horizon_; ++step) {
    if (!covered[step - next_step_] && IsMissing(step) && !InDoubt(step)) steps.push_back(step);
  }
  return steps;
}

// Gives each step to the trusted lane that would deliver it first.
void Schedule::Share(const std::vector<int64_t>& steps, int run, double best_pace,
                     Asks& asks) const {
  const auto load = [&](size_t i) { return lanes_[i]->queue.size() + asks[i].size(); };
  const auto pace = [&](size_t i) {
    return lanes_[i]->pace > 0 ? lanes_[i]->pace : best_pace > 0 ? best_pace : 1;
  };
  auto trusted = std::views::iota(size_t{0}, lanes_.size()) |
                 std::views::filter([&](size_t i) { return lanes_[i]->trusted; });
  for (size_t start = 0; start < steps.size(); start += run) {
    const size_t best =
        std::ranges::min(trusted, {}, [&](size_t i) { return (load(i) + run) * pace(i); });
    size_t chosen = best;
    // With time to spare, idle lanes of about the same speed take turns.
    for (const size_t i : trusted) {
      const bool peer = load(best) == 0 && load(i) == 0 && pace(i) <= 2 * pace(best);
      if (peer && lanes_[i]->since < lanes_[chosen]->since) chosen = i;
    }
    asks[chosen].insert(asks[chosen].end(), steps.begin() + start,
                        steps.begin() + std::min(start + run, steps.size()));
  }
}

void Schedule::ShareStretches(const std::vector<int64_t>& steps, double best_pace,
                              Asks& asks) const {
  if (steps.empty()) return;
  std::vector<size_t> all(lanes_.size());
  std::iota(all.begin(), all.end(), 0);
  std::ranges::stable_sort(all, {}, [&](size_t i) { return lanes_[i]->label; });
  std::vector<size_t> fit;
  std::ranges::copy_if(all, std::back_inserter(fit), [&](size_t i) {
    return lanes_[i]->trusted && stretch_ * lanes_[i]->pace <= Patience(stretch_ * best_pace);
  });
  for (const int64_t step : steps) {
    const size_t round = step / stretch_ / all.size();
    const size_t owner = all[step / stretch_ % all.size()];
    asks[std::ranges::count(fit, owner) > 0 ? owner : fit[round % fit.size()]].push_back(step);
  }
}

// Asks lanes on probation for a copy of one step.
void Schedule::Hedge(double now, std::optional<double> failed_before, bool none_trusted,
                     Asks& asks) const {
  // The window's last missing step leaves them the most time. If no lane is trusted, the trainer
  // depends on them, so they get the first.
  std::optional<int64_t> step;
  for (int64_t each = next_step_; each < std::min(horizon_, last_in_window() + 1); ++each) {
    if (IsMissing(each) && !InDoubt(each) && !(none_trusted && step)) step = each;
  }
  for (size_t i = 0; step && i < lanes_.size(); ++i) {
    const Lane& lane = *lanes_[i];
    if (lane.trusted) continue;
    if (lane.queue.empty() ? IsDue(lane, now, failed_before, none_trusted ? step : std::nullopt)
                           : none_trusted && std::ranges::count(lane.queue, *step) == 0) {
      asks[i] = {*step};
    }
  }
}

// Asks a second lane for each step in doubt.
void Schedule::CheckDoubts(double now, Asks& asks) {
  for (auto entry = doubts_.begin(); entry != doubts_.end();) {
    const int64_t step = entry->first;
    Lane* first = entry->second.lane;
    const auto asked = [&](size_t i) { return std::ranges::count(lanes_[i]->queue, step) > 0; };
    const auto rank = [&](size_t i) {
      const Lane& lane = *lanes_[i];
      return std::tuple(lane.late, !asked(i), !lane.trusted, lane.queue.size() + asks[i].size());
    };
    auto others = std::views::iota(size_t{0}, lanes_.size()) | std::views::filter([&](size_t i) {
                    return lanes_[i] != first && CanCheck(*lanes_[i], now);
                  });
    if (!others.empty()) {
      const size_t i = std::ranges::min(others, {}, rank);
      if (!asked(i)) asks[i].insert(std::ranges::lower_bound(asks[i], step), step);
    } else if (step == next_step_) {
      if (first != nullptr && lanes_.size() > 1) first->unchecked_step = step;
      arrived_.insert(step);
      entry = doubts_.erase(entry);
      continue;
    }
    ++entry;
  }
}

// Notes a batch of a missing step. Returns whether it is that step's best so far.
bool Schedule::KeepIfBest(Lane& lane, int64_t step, int skipped_rows) {
  const auto doubt = doubts_.extract(step);
  if (!doubt && skipped_rows > 0) {
    doubts_[step] = {&lane, skipped_rows};
    return true;
  }
  arrived_.insert(step);
  if (!doubt) return true;
  const Doubt& first = doubt.mapped();
  if (skipped_rows > first.skipped_rows) lane.damaged_step = step;
  if (skipped_rows >= first.skipped_rows) return false;
  if (first.lane != nullptr) first.lane->damaged_step = step;
  return true;
}

void Schedule::Enqueue(Lane& lane, std::vector<int64_t>& steps, double now) const {
  // A batch that does not fit the window would block those behind it, so it is asked for again
  // after them, and skipped the first time.
  const int64_t harmless = std::max(steps.front(), last_in_window());
  std::ranges::copy_if(lane.queue, std::back_inserter(steps),
                       [&](int64_t step) { return step > harmless; });
  std::ranges::sort(steps);
  steps.erase(std::ranges::unique(steps).begin(), steps.end());
  if (lane.queue.empty()) lane.since = now;
  lane.queue.insert(lane.queue.end(), steps.begin(), steps.end());
}

}  // namespace ladle::client
