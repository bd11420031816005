#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"

namespace ladle {

// Threads for work that may wait for storage, which workers and callbacks must not. Thread-safe.
//
// Tasks that would wait for the same thing share a topic. Only a few of one topic run at once, and
// the rest stay queued without a thread, so that however many there are, other topics get past
// them. Likewise a place that hangs, such as a bucket, can hold only some of the threads, however
// many topics it has.
class TaskThreads {
 public:
  static constexpr int kThreadsPerTopic = 4;
  static constexpr int kThreadsPerPlace = 2 * kThreadsPerTopic;

  struct Topic {
    uint64_t subject;
    // 0 for none, which has no limit.
    uint64_t place;

    bool operator==(const Topic&) const = default;
  };

  explicit TaskThreads(int threads);
  // Waits for the tasks that are running, and drops the others.
  ~TaskThreads();

  void Add(std::function<void()> task, Topic topic = {});

 private:
  struct Task {
    std::function<void()> run;
    Topic topic;
  };

  void Work();
  bool MayRun(const Topic& topic) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // The oldest that may run. Nothing once the threads are stopping.
  std::optional<Task> WaitForTask();

  absl::Mutex mu_;
  absl::CondVar changed_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mu_);
  // The topic of each task that is running.
  std::vector<Topic> running_ ABSL_GUARDED_BY(mu_);
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace ladle
