#include "core/storage/io_threads.h"

#include <pthread.h>

#include <deque>
#include <map>
#include <system_error>
#include <thread>

#include "absl/log/log.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

namespace ladle {
namespace {

constexpr absl::Duration kIdleTime = absl::Seconds(10);
constexpr size_t kThreadsForBriefTasks = 4;

thread_local const void* owner_of_this_thread = nullptr;

}  // namespace

struct IoThreads::State {
  struct Topic {
    size_t queued() const { return now.size() + later.size(); }

    std::deque<std::function<void()>> now;
    std::deque<std::function<void()>> later;
    size_t threads = 0;
    size_t busy = 0;
    absl::Time heard;
    absl::CondVar changed;
  };

  void Work(uint64_t name) ABSL_LOCKS_EXCLUDED(mu);

  size_t threads_per_topic = 0;
  std::function<void()> on_idle;
  absl::Mutex mu;
  std::map<uint64_t, Topic> topics ABSL_GUARDED_BY(mu);
  int threads ABSL_GUARDED_BY(mu) = 0;
  bool stopping ABSL_GUARDED_BY(mu) = false;
};

void IoThreads::State::Work(uint64_t name) {
  pthread_setname_np(pthread_self(), "ladle-read");
  owner_of_this_thread = this;
  mu.lock();
  Topic& topic = topics[name];
  while (!stopping) {
    if (topic.queued() == 0) {
      if (topic.changed.WaitWithTimeout(&mu, kIdleTime) && topic.queued() == 0) break;
      continue;
    }
    auto& queue = topic.now.empty() ? topic.later : topic.now;
    std::function<void()> task = std::move(queue.front());
    queue.pop_front();
    ++topic.busy;
    mu.unlock();
    task();
    task = nullptr;
    mu.lock();
    --topic.busy;
    topic.heard = absl::Now();
  }
  if (--topic.threads == 0 && !stopping) topics.erase(name);
  if (topics.empty() && !stopping) {
    mu.unlock();
    on_idle();
    mu.lock();
  }
  --threads;
  mu.unlock();
}

IoThreads::IoThreads(int threads_per_topic, std::function<void()> on_idle)
    : state_(std::make_shared<State>()) {
  state_->threads_per_topic = threads_per_topic;
  state_->on_idle = std::move(on_idle);
}

IoThreads::~IoThreads() {
  State& state = *state_;
  const absl::MutexLock lock(state.mu);
  state.stopping = true;
  for (auto& [name, topic] : state.topics) topic.changed.SignalAll();
  const int own = owner_of_this_thread == &state ? 1 : 0;
  const auto others_ended = [&state, own] {
    state.mu.AssertHeld();
    return state.threads == own;
  };
  state.mu.Await(absl::Condition(&others_ended));
}

void IoThreads::Add(uint64_t topic, Turn turn, std::function<void()> task) {
  Enqueue(topic, turn, std::move(task), state_->threads_per_topic);
}

void IoThreads::AddBrief(uint64_t topic, std::function<void()> task) {
  Enqueue(topic, Turn::kLater, std::move(task), kThreadsForBriefTasks);
}

void IoThreads::Enqueue(uint64_t topic_name, Turn turn, std::function<void()> task,
                        size_t max_threads) {
  const absl::MutexLock lock(state_->mu);
  State::Topic& topic = state_->topics[topic_name];
  if (topic.busy + topic.queued() == 0) topic.heard = absl::Now();
  (turn == Turn::kNow ? topic.now : topic.later).push_back(std::move(task));
  topic.changed.Signal();
  if (topic.busy + topic.queued() <= topic.threads || topic.threads >= max_threads) {
    return;
  }
  try {
    std::thread([state = state_, topic_name] { state->Work(topic_name); }).detach();
    ++topic.threads;
    ++state_->threads;
  } catch (const std::system_error& error) {
    LOG_EVERY_N_SEC(WARNING, 600) << "cannot start a thread for reading: " << error.what();
  }
}

absl::Duration IoThreads::SilentFor(uint64_t topic) const {
  const absl::MutexLock lock(state_->mu);
  const auto found = state_->topics.find(topic);
  if (found == state_->topics.end() || found->second.busy + found->second.queued() == 0) return {};
  return absl::Now() - found->second.heard;
}

}  // namespace ladle
