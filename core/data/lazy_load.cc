#include "core/data/lazy_load.h"

#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

constexpr absl::Duration kRetryAfter = absl::Seconds(1);

}  // namespace

absl::Status LazyLoad::Run(const std::string& path, const std::function<absl::Status()>& load) {
  ReadScope* const scope = ReadScope::Current();
  // Planning has loaded what a worker needs, except for the substitute of a bad record.
  if (scope != nullptr && scope->mode() == ReadScope::Mode::kNeverWaiting) {
    LADLE_RETURN_IF_ERROR(RecentFailure());
    return scope->Postpone([this, load] { Wait(load).IgnoreError(); });
  }
  absl::Status status = Wait(load);
  ReadPlan::NoteFault(path, status);
  return status;
}

absl::Status LazyLoad::Wait(const std::function<absl::Status()>& load) {
  const absl::MutexLock lock(mu_);
  if (done()) return absl::OkStatus();
  if (absl::Now() < retry_time_) return failure_;
  const ReadScope scope(ReadScope::Mode::kWaiting);
  failure_ = Guarded(load);
  if (failure_.ok()) {
    MarkDone();
  } else {
    retry_time_ = absl::IsDataLoss(failure_) ? absl::InfiniteFuture() : absl::Now() + kRetryAfter;
  }
  return failure_;
}

absl::Status LazyLoad::RecentFailure() {
  if (!mu_.try_lock()) return absl::OkStatus();
  absl::Status failure = absl::Now() < retry_time_ ? failure_ : absl::OkStatus();
  mu_.unlock();
  return failure;
}

}  // namespace ladle
