// ThreadSanitizer cannot see into the packaged Abseil. These stand in front of its locks, and tell
// the sanitizer the order that they give.

#include <dlfcn.h>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __tsan_acquire(void* address);
extern "C" void __tsan_release(void* address);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace {

using absl::synchronization_internal::KernelTimeout;

// The library's own version of the function that calls this.
template <typename Function>
[[gnu::noinline]] Function* Original() {
  Dl_info caller = {};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

}  // namespace

void absl::Mutex::lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  static auto* const kOriginal = Original<void(Mutex*)>();
  kOriginal(this);
  __tsan_acquire(this);
}

void absl::Mutex::unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  static auto* const kOriginal = Original<void(Mutex*)>();
  __tsan_release(this);
  kOriginal(this);
}

bool absl::Mutex::AwaitCommon(const Condition& cond, KernelTimeout t) {
  static auto* const kOriginal = Original<bool(Mutex*, const Condition&, KernelTimeout)>();
  // Whichever thread unlocks the mutex evaluates the condition, and then wakes this one.
  const auto noted = [&] {
    __tsan_acquire(this);
    const bool holds = cond.Eval();
    __tsan_release(this);
    return holds;
  };
  const Condition noted_condition(&noted);
  __tsan_release(this);
  const bool result = kOriginal(this, noted_condition, t);
  __tsan_acquire(this);
  return result;
}

bool absl::CondVar::WaitCommon(Mutex* mutex, KernelTimeout t) {
  static auto* const kOriginal = Original<bool(CondVar*, Mutex*, KernelTimeout)>();
  __tsan_release(mutex);
  const bool result = kOriginal(this, mutex, t);
  __tsan_acquire(mutex);
  return result;
}

void absl::Notification::Notify() {
  static auto* const kOriginal = Original<void(Notification*)>();
  __tsan_release(this);
  kOriginal(this);
}

void absl::Notification::WaitForNotification() const {
  static auto* const kOriginal = Original<void(const Notification*)>();
  kOriginal(this);
  __tsan_acquire(const_cast<Notification*>(this));
}
