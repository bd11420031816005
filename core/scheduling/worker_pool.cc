#include "core/scheduling/worker_pool.h"

#include <pthread.h>

#include <algorithm>
#include <opencv2/core/utility.hpp>

#include "core/base/stopwatch.h"
#include "core/scheduling/control_groups.h"
#include "core/scheduling/worker_scratch.h"

namespace ladle {

namespace {

// They mostly wait, for indexes that lie in a bucket.
constexpr int kPlannersPerDataset = 64;

}  // namespace

WorkerPool::WorkerPool(int threads) : planners_(kPlannersPerDataset, [] {}) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this, threads] { Work(threads); });
}

WorkerPool::~WorkerPool() {
  {
    const absl::MutexLock lock(mu_);
    stopping_ = true;
    changed_.SignalAll();
  }
  for (std::thread& thread : threads_) thread.join();
}

int WorkerPool::DefaultThreads() {
  // OpenCV knows the affinity, but of the control groups it reads only the topmost.
  const double cpus = cv::getNumberOfCPUs();
  return static_cast<int>(std::clamp(CpuQuota().value_or(cpus), 1.0, cpus));
}

void WorkerPool::Resume(std::shared_ptr<Job> job) {
  const absl::MutexLock lock(mu_);
  job->seconds_used_ = std::max(job->seconds_used_, fair_clock_);
  runnable_.push_back(std::move(job));
  changed_.Signal();
}

void WorkerPool::Suspend(const Job& job) {
  const absl::MutexLock lock(mu_);
  std::erase_if(runnable_, [&](const auto& other) { return other.get() == &job; });
}

double WorkerPool::busy_seconds() const {
  const absl::MutexLock lock(mu_);
  return busy_seconds_;
}

std::optional<std::shared_ptr<WorkerPool::Job>> WorkerPool::WaitForJob(absl::Duration timeout) {
  const absl::MutexLock lock(mu_);
  if (runnable_.empty() && !stopping_) changed_.WaitWithTimeout(&mu_, timeout);
  if (stopping_) return std::nullopt;
  if (runnable_.empty()) return nullptr;
  // Waking the threads one by one stops as soon as the work runs out.
  changed_.Signal();
  const auto& job = *std::ranges::min_element(runnable_, {},
                                              [](const auto& each) { return each->seconds_used_; });
  fair_clock_ = std::max(fair_clock_, job->seconds_used_);
  return job;
}

void WorkerPool::Work(int workers) {
  // Only a thread itself can free its scratch, so one that has any keeps waking to review it.
  constexpr absl::Duration kReviewEvery = absl::Milliseconds(50);
  pthread_setname_np(pthread_self(), "ladle-worker");
  WorkerScratch& scratch = WorkerScratch::OfThisThread();
  absl::Duration timeout = absl::InfiniteDuration();
  Stopwatch since_slice_began;
  while (const std::optional<std::shared_ptr<Job>> job = WaitForJob(timeout)) {
    if (*job != nullptr) {
      timeout = kReviewEvery;
      since_slice_began.Lap();
      (*job)->RunSlice();
      const double seconds = since_slice_began.Elapsed();
      const absl::MutexLock lock(mu_);
      (*job)->seconds_used_ += seconds;
      busy_seconds_ += seconds;
    } else if (since_slice_began.Elapsed() > WorkerScratch::kKeptSeconds) {
      timeout = absl::InfiniteDuration();
      scratch.Free();
    }
    scratch.FreeUnlessWorthKeeping(workers);
  }
}

}  // namespace ladle
