#include "core/storage/bucket/clouds/cloud_bucket.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "core/base/status.h"

namespace ladle {
namespace {

// The pauses between them double, and add up to between 6 and 13 seconds.
constexpr int kMaxTries = 9;
constexpr absl::Duration kFirstPause = absl::Milliseconds(50);
// No try starts later than this after the first, unless that was the only one.
constexpr absl::Duration kMaxTime = absl::Seconds(25);
// Credentials that have never worked are more likely wrong than expired.
constexpr int kMaxTriesIfNeverAllowed = 3;

constexpr size_t kMaxCauseBytes = 400;
// Shorter ones are no secret, and would blank out ordinary words.
constexpr size_t kMinSecretBytes = 8;

// S3 answers an expired token with 400, and a HEAD has no body that would tell it from others.
bool IsRefusal(int status) { return status == 400 || status == 401 || status == 403; }

// 409 is S3's answer to conditional writes that overlap.
bool IsPassing(int status) {
  return status == 408 || status == 409 || status == 429 || (status >= 500 && status != 501);
}

std::string Printable(std::string_view cause) {
  std::string text(cause.substr(0, kMaxCauseBytes));
  std::ranges::replace_if(text, [](char c) { return !absl::ascii_isprint(c); }, ' ');
  return cause.size() > kMaxCauseBytes ? text + "..." : text;
}

absl::Status Cancelled() { return absl::UnavailableError("the request was cancelled"); }

}  // namespace

CloudBucket::CloudBucket(std::string name, std::string authorities, Keychain::LookUp look_up,
                         IsCancelled is_cancelled)
    : is_cancelled_(is_cancelled),
      http_(std::move(name), std::move(authorities), is_cancelled),
      keychain_(look_up, is_cancelled) {}

// S3 gives whole seconds for one object, whatever it gives in a listing.
FileInfo CloudBucket::Describe(std::string key, uint64_t size, absl::Time modified,
                               std::string_view tag, std::string checksum) {
  const int64_t seconds = absl::ToUnixSeconds(modified);
  return {std::move(key), size, absl::StrCat(size, ":", seconds, ":", tag), seconds,
          std::move(checksum)};
}

std::string_view CloudBucket::TagOf(std::string_view version) {
  return version.substr(version.find(':', version.find(':') + 1) + 1);
}

absl::Status CloudBucket::NotUnderstood(std::string_view what) {
  return absl::UnavailableError(
      absl::StrCat("the bucket's answer is not ", what, "; check the endpoint and any proxy"));
}

absl::StatusOr<HttpResponse> CloudBucket::SendOnce(HttpRequest request) {
  LADLE_ASSIGN_OR_RETURN(const Credentials credentials, keychain_.Get());
  Authorize(credentials, request);
  LADLE_ASSIGN_OR_RETURN(HttpResponse response, http_.Send(request));
  if (response.ok()) return response;
  // A server may repeat anything that it was sent.
  for (const std::string* secret : {&credentials.token, &credentials.secret, &credentials.key}) {
    if (secret->size() >= kMinSecretBytes) absl::StrReplaceAll({{*secret, "***"}}, &response.body);
  }
  return response;
}

std::string CloudBucket::Summary(const HttpResponse& response) const {
  const std::string cause = Printable(CauseIn(response));
  return absl::StrCat("HTTP ", response.status, cause.empty() ? "" : ", ", cause);
}

bool CloudBucket::Pause(absl::Duration time) const {
  for (; time > absl::ZeroDuration() && !is_cancelled_(); time -= kCancelPeriod) {
    absl::SleepFor(std::min(time, kCancelPeriod));
  }
  return !is_cancelled_();
}

absl::StatusOr<HttpResponse> CloudBucket::Send(const HttpRequest& request) {
  std::atomic<bool>& was_allowed =
      was_allowed_[request.method == "GET" || request.method == "HEAD" ? 0 : 1];
  const absl::Time deadline = absl::Now() + kMaxTime;
  int refusals = 0;
  for (int tries = 1;; ++tries) {
    absl::StatusOr<HttpResponse> response = SendOnce(request);
    if (absl::IsCancelled(response.status())) return Cancelled();
    std::string trouble;
    if (absl::IsUnauthenticated(response.status())) {
      ++refusals;
      trouble =
          "the server has no credentials for the bucket: " + Printable(response.status().message());
    } else if (!response.ok()) {
      trouble = "cannot reach the bucket: " + Printable(response.status().message());
      if (!absl::IsUnavailable(response.status())) return absl::UnavailableError(trouble);
    } else if (CallsForAnotherTry(request, *response) || IsPassing(response->status)) {
      trouble = "cannot reach the bucket: " + Summary(*response);
    } else if (IsRefusal(response->status)) {
      ++refusals;
      keychain_.NoteRefusal();
      trouble =
          absl::StrCat("the bucket refuses the server's credentials",
                       response->status == 400 ? " or its request: " : ": ", Summary(*response));
    } else {
      was_allowed = true;
      // GCS answers each part of an upload but the last with a 308 that leads nowhere.
      if (response->ok() || (response->status == 308 && response->Header("location").empty())) {
        return response;
      }
      if (response->status == 404) return absl::NotFoundError("no such object");
      if (response->status == 412 || response->status == 416) {
        return absl::FailedPreconditionError(Summary(*response));
      }
      return absl::DataLossError("the bucket answers " + Summary(*response));
    }
    // A refusal is UNAVAILABLE too. The data is sound, and new credentials may be on their way.
    if (tries == kMaxTries || (tries > 1 && absl::Now() > deadline) ||
        (refusals == kMaxTriesIfNeverAllowed && !was_allowed)) {
      return absl::UnavailableError(trouble);
    }
    // Single failures are part of a cloud's normal work.
    if (tries >= kMaxTriesIfNeverAllowed) http_.Warn(trouble + "; trying again");
    // Random, so that requests that failed together do not come back together.
    std::random_device random;
    const double share = std::uniform_real_distribution(0.5, 1.0)(random);
    if (!Pause(kFirstPause * (1 << (tries - 1)) * share)) return Cancelled();
  }
}

}  // namespace ladle
