#pragma once

#include <string>

#include "absl/status/status.h"
#include "server/server.h"

namespace ladle {

// Under $XDG_CACHE_HOME or ~/.cache; empty if there is neither.
std::string DefaultCacheDir();

// `ladle serve`: runs until SIGINT or SIGTERM or, if asked, until standard input is closed.
absl::Status Serve(const ServerOptions& options, bool exit_with_stdin);

}  // namespace ladle
