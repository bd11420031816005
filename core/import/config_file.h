#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// Parses a config file, without checking what its fields mean.
absl::StatusOr<v1::Config> ReadConfigFile(const std::string& path);

}  // namespace ladle
