// All that we ask of the clouds' SDKs, whose headers are slow to compile. Thread-safe.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/storage/bucket/clouds/keychain.h"

namespace ladle {

// Each is a Keychain::LookUp.
absl::StatusOr<Credentials> LookUpAwsCredentials();
absl::StatusOr<Credentials> LookUpGoogleCredentials();

// An environment variable, or else a setting of the profile. Empty if neither is set.
std::string AwsSetting(const char* variable, const char* profile_key);

// Where a bucket is.
struct S3Site {
  std::string region;
  // Without a final slash.
  std::string url;
  // "region:service", for signatures.
  std::string scope;
};
// By the environment and the profile, without a request. An empty `region` is the configured one.
absl::StatusOr<S3Site> FindS3Site(const std::string& bucket, std::string region);

}  // namespace ladle
