#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace ladle {

// Turns paths, globs and comma-separated lists of them into a sorted list of existing files.
// Relative ones start at `base`, which is never read as a pattern. Each must match something.
// They may be in buckets, where a prefix with objects below it counts as a folder.
absl::StatusOr<std::vector<std::string>> ExpandPaths(const std::vector<std::string>& patterns,
                                                     const std::filesystem::path& base);

}  // namespace ladle
