#pragma once

#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"

namespace ladle {

// Threads for work that may wait for storage, which workers and callbacks must not. Thread-safe.
class TaskThreads {
 public:
  explicit TaskThreads(int threads);
  // Waits for the tasks that are running, and drops the others.
  ~TaskThreads();

  void Add(std::function<void()> task);

 private:
  // Null once the threads are stopping.
  std::function<void()> WaitForTask();

  absl::Mutex mu_;
  absl::CondVar changed_;
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mu_);
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace ladle
