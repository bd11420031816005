// Chooses the format of a dataset's files, and opens them.

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/dataset.h"

namespace ladle {

// Relative paths in `spec` start at `base`. The dataset has at least one record. `previous` was
// opened with the same settings, and is given again if its files have not changed.
absl::StatusOr<std::shared_ptr<const Dataset>> OpenDataset(
    const v1::Dataset& spec, const std::filesystem::path& base, const Storage& storage,
    const std::shared_ptr<const Dataset>& previous = nullptr);

// The format that OpenDataset() would take the files for.
absl::StatusOr<v1::Dataset::FileType> FileTypeOf(const v1::Dataset& spec,
                                                 const std::filesystem::path& base,
                                                 const Storage& storage);

// The paths that `input_path` matches. A list of them would pass for a deliberate choice of shards,
// so this fails where their names show a gap, a stale set or a copy.
absl::StatusOr<std::vector<std::string>> ExpandInputPath(const v1::Dataset& spec,
                                                         const std::filesystem::path& base,
                                                         const Storage& storage);

}  // namespace ladle
