#include "core/storage/bucket/cancel.h"

#include <atomic>
#include <utility>

namespace ladle {
namespace {

std::atomic<bool> all_are_cancelled = false;
thread_local const CancelRequestsWhen* innermost = nullptr;

}  // namespace

CancelRequestsWhen::CancelRequestsWhen(std::function<bool()> is_cancelled)
    : is_cancelled_(std::move(is_cancelled)), outer_(std::exchange(innermost, this)) {}

CancelRequestsWhen::~CancelRequestsWhen() { innermost = outer_; }

void CancelAllRequests() { all_are_cancelled = true; }

bool IsRequestCancelled() {
  return all_are_cancelled || (innermost != nullptr && innermost->is_cancelled_());
}

}  // namespace ladle
