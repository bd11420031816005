// Ends requests to buckets early. A cancelled request is UNAVAILABLE, so that whoever still wants
// its bytes asks again, and it never passes for damaged data.

#pragma once

#include <functional>

namespace ladle {

// While this lives, the requests of its thread end within a tenth of a second once `is_cancelled`
// says so. That reaches through any number of Files, so none of them has to pass anything on.
// Only the innermost counts, since what it reads may be for others too.
class CancelRequestsWhen {
 public:
  explicit CancelRequestsWhen(std::function<bool()> is_cancelled);
  CancelRequestsWhen(const CancelRequestsWhen&) = delete;
  CancelRequestsWhen& operator=(const CancelRequestsWhen&) = delete;
  ~CancelRequestsWhen();

 private:
  friend bool IsRequestCancelled();

  const std::function<bool()> is_cancelled_;
  const CancelRequestsWhen* const outer_;
};

// For a process that is about to end: cancels the requests of all threads, now and from now on.
void CancelAllRequests();

// For the calling thread.
bool IsRequestCancelled();

}  // namespace ladle
