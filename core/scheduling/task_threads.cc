#include "core/scheduling/task_threads.h"

#include <algorithm>

namespace ladle {

TaskThreads::TaskThreads(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
}

TaskThreads::~TaskThreads() {
  const absl::MutexLock lock(mu_);
  stopping_ = true;
  changed_.SignalAll();
}

void TaskThreads::Add(std::function<void()> task, Topic topic) {
  const absl::MutexLock lock(mu_);
  tasks_.push_back({std::move(task), topic});
  changed_.Signal();
}

void TaskThreads::Work() {
  while (const std::optional<Task> task = WaitForTask()) {
    task->run();
    const absl::MutexLock lock(mu_);
    running_.erase(std::ranges::find(running_, task->topic));
    // The next of this topic may run now, but this thread might take an older task instead.
    if (!tasks_.empty()) changed_.Signal();
  }
}

bool TaskThreads::MayRun(const Topic& topic) const {
  return std::ranges::count(running_, topic) < kThreadsPerTopic &&
         (topic.place == 0 ||
          std::ranges::count(running_, topic.place, &Topic::place) < kThreadsPerPlace);
}

std::optional<TaskThreads::Task> TaskThreads::WaitForTask() {
  const absl::MutexLock lock(mu_);
  for (; !stopping_; changed_.Wait(&mu_)) {
    for (auto next = tasks_.begin(); next != tasks_.end(); ++next) {
      if (!MayRun(next->topic)) continue;
      running_.push_back(next->topic);
      Task task = std::move(*next);
      tasks_.erase(next);
      return task;
    }
  }
  return std::nullopt;
}

}  // namespace ladle
