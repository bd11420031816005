#pragma once

#include <string>

#include "absl/status/status.h"
#include "server/server.h"

namespace ladle {

// Checks the addresses' form, and that the data is not about to be opened to strangers.
absl::Status CheckExposure(const ServerOptions& options);

// `address` with the port that was really bound.
std::string WithPort(const std::string& address, int port);

}  // namespace ladle
