#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "core/records/dataset.h"

namespace ladle {

// Finds what kind of files `spec` names, and indexes them. There is at least one record.
absl::StatusOr<Dataset::Source> OpenSource(const v1::Dataset& spec,
                                           const std::filesystem::path& base,
                                           const StorageOptions& options);

// Whether `source` is of shards that OpenSource() would find as they were. Reads none of them.
bool HasSameShards(const Dataset::Source& source, const v1::Dataset& spec,
                   const std::filesystem::path& base, const StorageOptions& options);

}  // namespace ladle
