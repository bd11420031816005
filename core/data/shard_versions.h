// Tells whether any of a dataset's shards has changed, without opening one.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/storage.h"

namespace ladle {

struct ShardVersions {
  // Of the paths and versions, in order.
  uint64_t hash = 0;
  uint64_t total_bytes = 0;
};

// Lists a bucket's folder where that takes fewer requests. Errors name the file.
absl::StatusOr<ShardVersions> VersionsOf(const std::vector<std::string>& paths,
                                         const Storage& storage);

// How many of these shards to work on at once.
int ThreadsFor(const std::vector<std::string>& paths, const Storage& storage);

}  // namespace ladle
