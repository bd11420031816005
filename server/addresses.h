#pragma once

#include <string>

#include "absl/status/status.h"
#include "server/options.h"

namespace ladle {

// Checks the addresses' form, and that the data is not about to be opened to strangers.
absl::Status CheckExposure(const ServerOptions& options);

// Whether `address` is a Unix socket that some process is listening on.
bool IsLiveUnixSocket(std::string_view address);

// `address` with the port that was really bound.
std::string WithPort(const std::string& address, int port);

}  // namespace ladle
