// The SDK's public way to a bare token is in its oauth2 library, which is not packaged. That is a
// thin wrapper around the two internal calls here.

#include <google/cloud/credentials.h>
#include <google/cloud/internal/rest_options.h>
#include <google/cloud/internal/unified_rest_credentials.h>

#include "absl/strings/str_cat.h"
#include "core/storage/bucket/clouds/sdks.h"

namespace ladle {

absl::StatusOr<Credentials> LookUpGoogleCredentials() {
  if (IsSwitchedOn("GS_NO_SIGN_REQUEST")) return Credentials();
  namespace cloud = google::cloud;
  cloud::Options options;
  if (const std::string file = AuthoritiesFile(); !file.empty()) {
    options.set<cloud::CARootsFilePathOption>(file);
  }
  options.set<cloud::rest_internal::TransferStallTimeoutOption>(absl::ToChronoSeconds(kMaxSilence));
  options.set<cloud::rest_internal::DownloadStallTimeoutOption>(absl::ToChronoSeconds(kMaxSilence));
  const auto source =
      cloud::rest_internal::MapCredentials(*cloud::MakeGoogleDefaultCredentials(options));
  const auto found = source->GetToken(std::chrono::system_clock::now());
  if (!found.ok()) {
    return absl::UnauthenticatedError(absl::StrCat(
        "set GOOGLE_APPLICATION_CREDENTIALS, or GS_NO_SIGN_REQUEST=yes for a public bucket (",
        found.status().message(), ")"));
  }
  return Credentials{.token = found->token, .expires = absl::FromChrono(found->expiration)};
}

}  // namespace ladle
