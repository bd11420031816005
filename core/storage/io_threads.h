#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/time/time.h"

namespace ladle {

// Threads for tasks that wait for storage. Each topic, such as a bucket, has threads of its own, so
// one that hangs holds up no other. They are started as tasks come, and end when they have had none
// for some seconds. Thread-safe.
class IoThreads {
 public:
  enum class Turn : uint8_t { kNow, kLater };

  // The last thread to end calls `on_idle`.
  IoThreads(int threads_per_topic, std::function<void()> on_idle);
  IoThreads(const IoThreads&) = delete;
  IoThreads& operator=(const IoThreads&) = delete;
  // Drops the tasks that have not begun, and waits for the others. A task may itself cause this.
  ~IoThreads();

  // Tasks of one topic and turn begin in the order in which they were added.
  void Add(uint64_t topic, Turn turn, std::function<void()> task);
  // The same for a task that seldom waits. A burst of these starts only a few threads, since each
  // thread costs memory.
  void AddBrief(uint64_t topic, std::function<void()> task);

  // For how long the topic has had tasks without finishing any.
  absl::Duration SilentFor(uint64_t topic) const;

 private:
  struct State;

  void Enqueue(uint64_t topic, Turn turn, std::function<void()> task, size_t max_threads);

  // Shared with the threads, one of which may outlive this object.
  const std::shared_ptr<State> state_;
};

}  // namespace ladle
