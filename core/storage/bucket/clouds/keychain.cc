#include "core/storage/bucket/clouds/keychain.h"

#include <algorithm>
#include <thread>

#include "absl/time/clock.h"

namespace ladle {
namespace {

// Both clouds' metadata servers have new credentials ready by then.
constexpr absl::Duration kBeforeExpiry = absl::Minutes(3);
constexpr absl::Duration kBetweenRenewals = absl::Seconds(10);
constexpr absl::Duration kAfterFailure = absl::Seconds(1);
constexpr absl::Duration kMaxWait = absl::Seconds(30);

}  // namespace

bool Keychain::IsUsable() const {
  return credentials_.ok() && !is_refused_ && absl::Now() < credentials_->expires;
}

absl::StatusOr<Credentials> Keychain::Get() {
  const absl::MutexLock lock(mu_);
  const absl::Time start = absl::Now();
  if (is_idle_ && start >= due_) {
    std::thread([this] { Renew(); }).detach();
    is_idle_ = false;
  }
  while (!IsUsable() && !mu_.AwaitWithTimeout(absl::Condition(&is_idle_), kCancelPeriod)) {
    if (is_cancelled_()) return absl::CancelledError();
    if (absl::Now() - start > kMaxWait) {
      return absl::UnauthenticatedError("the source of credentials does not answer");
    }
  }
  return credentials_;
}

void Keychain::NoteRefusal() {
  const absl::MutexLock lock(mu_);
  is_refused_ = true;
  due_ = std::min(due_, looked_up_ + kAfterFailure);
}

void Keychain::Renew() {
  absl::StatusOr<Credentials> found;
  try {
    found = look_up_();
  } catch (const std::exception& error) {
    found = absl::UnknownError(error.what());
  }
  const absl::MutexLock lock(mu_);
  if (absl::IsNotFound(found.status()) && !IsUsable()) found = Credentials();
  looked_up_ = absl::Now();
  is_idle_ = true;
  if (found.ok()) {
    due_ = std::max(found->expires - kBeforeExpiry, looked_up_ + kBetweenRenewals);
    credentials_ = std::move(found);
    is_refused_ = false;
  } else {
    due_ = looked_up_ + kAfterFailure;
    if (!IsUsable()) credentials_ = absl::UnauthenticatedError(found.status().message());
  }
}

}  // namespace ladle
