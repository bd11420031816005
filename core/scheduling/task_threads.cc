#include "core/scheduling/task_threads.h"

namespace ladle {

TaskThreads::TaskThreads(int threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this] {
      while (const std::function<void()> task = WaitForTask()) task();
    });
  }
}

TaskThreads::~TaskThreads() {
  const absl::MutexLock lock(mu_);
  stopping_ = true;
  changed_.SignalAll();
}

void TaskThreads::Add(std::function<void()> task) {
  const absl::MutexLock lock(mu_);
  tasks_.push_back(std::move(task));
  changed_.Signal();
}

std::function<void()> TaskThreads::WaitForTask() {
  const absl::MutexLock lock(mu_);
  while (tasks_.empty() && !stopping_) changed_.Wait(&mu_);
  if (stopping_) return nullptr;
  std::function<void()> task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

}  // namespace ladle
