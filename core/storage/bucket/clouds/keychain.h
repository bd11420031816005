#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "core/storage/bucket/clouds/http.h"

namespace ladle {

// All empty for requests without credentials. GCS has only a token.
struct Credentials {
  std::string key = {};
  std::string secret = {};
  std::string token = {};
  absl::Time expires = absl::InfiniteFuture();
};

// Keeps one bucket's credentials fresh. Thread-safe, and never destroyed once it has been used.
//
// The credentials are *usable* from a look-up until they expire or are refused. A look-up starts
// when one is *due*: shortly before they expire, or a second after one that failed or was refused.
// At most one runs, on a thread of its own, since an SDK's call cannot be cancelled. Callers wait
// for it only while nothing is usable, and its failure never replaces what still is.
class Keychain {
 public:
  // Asks the SDK anew each time, so that it reads its files again. NOT_FOUND if there are none to
  // be had, and then requests go without until the bucket refuses one.
  using LookUp = absl::StatusOr<Credentials> (*)();

  Keychain(LookUp look_up, IsCancelled is_cancelled)
      : look_up_(look_up), is_cancelled_(is_cancelled) {}

  // CANCELLED, or else UNAUTHENTICATED.
  absl::StatusOr<Credentials> Get();
  void NoteRefusal();

 private:
  void Renew();
  bool IsUsable() const ABSL_SHARED_LOCKS_REQUIRED(mu_);

  const LookUp look_up_;
  const IsCancelled is_cancelled_;
  absl::Mutex mu_;
  absl::StatusOr<Credentials> credentials_ ABSL_GUARDED_BY(mu_);
  bool is_refused_ ABSL_GUARDED_BY(mu_) = false;
  bool is_idle_ ABSL_GUARDED_BY(mu_) = true;
  absl::Time looked_up_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
  absl::Time due_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
};

}  // namespace ladle
