// HTTP through libcurl. The clouds' SDKs have clients of their own, but those cost more CPU a
// request, read the certificate authorities again for each connection, and cannot all be cancelled.

#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "absl/types/span.h"

namespace ladle {

// Whether the calling thread's request should end. Whatever waits asks it this often.
using IsCancelled = bool (*)();
inline constexpr absl::Duration kCancelPeriod = absl::Milliseconds(100);

inline constexpr absl::Duration kMaxSilence = absl::Seconds(10);

struct HttpRequest {
  std::string method = "GET";
  std::string url = {};
  // Each as "Name: value".
  std::vector<std::string> headers = {};
  std::string_view body = {};
  // How long the server may send and take nothing, besides the time that `body` may need.
  absl::Duration max_silence = kMaxSilence;

  // If this is not empty, a successful answer's body goes here.
  absl::Span<char> into = {};
  size_t max_bytes = 64 << 20;

  // If `scope` is set, as "region:service", the request gets AWS's signature, version 4.
  struct {
    std::string scope = {}, key = {}, secret = {};
  } signer = {};
};

struct HttpResponse {
  int status = 0;
  std::string body = {};
  // Of HttpRequest::into.
  size_t filled = 0;
  // The body did not fit, and the rest of it was not fetched.
  bool is_too_long = false;
  // With names in lower case. Left out after a read `into` a buffer, which needs none.
  std::map<std::string, std::string> headers = {};

  bool ok() const { return status / 100 == 2; }
  // Empty if there is none.
  std::string Header(const std::string& name) const;
};

// Makes requests to one bucket, each on the calling thread and on a connection that is kept for the
// next. Obeys https_proxy, http_proxy and no_proxy. Thread-safe.
class HttpClient {
 public:
  // `name` is for the log. `authorities` is a PEM file, or empty for libcurl's own.
  HttpClient(std::string name, std::string authorities, IsCancelled is_cancelled);
  ~HttpClient();

  // One try. UNAVAILABLE if another may succeed, CANCELLED, or else FAILED_PRECONDITION.
  absl::StatusOr<HttpResponse> Send(const HttpRequest& request);

  // Logs a trouble with the bucket, unless one was logged in the last few seconds.
  void Warn(std::string_view trouble);

 private:
  struct Connection;

  std::unique_ptr<Connection> Borrow();
  absl::Status Run(Connection& connection, absl::Duration max_silence);

  const std::string name_;
  const std::string authorities_;
  const IsCancelled is_cancelled_;
  std::atomic<int64_t> next_warning_seconds_ = 0;
  absl::Mutex mu_;
  std::vector<std::unique_ptr<Connection>> idle_ ABSL_GUARDED_BY(mu_);
};

// Empty if it is not set.
std::string Environment(const char* name);
// Whether a variable is set to 1, true, yes or on, in any letter case.
bool IsSwitchedOn(const char* name);

// SSL_CERT_FILE, or else the system's file. libcurl knows only the path that it was built with,
// which differs between distributions.
std::string AuthoritiesFile();

// Percent-encodes all but letters, digits, "-._~" and the characters to `keep`.
std::string UrlEncoded(std::string_view text, std::string_view keep = "");
// As in a form, a plus stands for a space.
std::string UrlDecoded(std::string text);

}  // namespace ladle
