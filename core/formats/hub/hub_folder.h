// Finds a split's shards in a folder as Hugging Face lays it out. The `configs` in its README.md
// say where they lie, or else their names do:
//
//   data/train-00000-of-00002.parquet    older names have a hash after the count
//   CONFIG/train-00000-of-00002.parquet
//   CONFIG/train/0000.tar
//   train.parquet

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/input.h"

namespace ladle {

// Whether a file is named like a shard of the format in question.
using ShardTest = bool (*)(std::string_view name);

// What lies in a folder and below it.
struct FolderSurvey {
  // The shards.
  std::vector<std::string> files;
  bool has_card = false;
  bool met_images = false;
  bool met_tars = false;
};

// Lists only enough to tell the format, since a tree of images must not be listed twice.
absl::StatusOr<FolderSurvey> GlanceAtFolder(const Input& input, const std::string& folder,
                                            ShardTest is_shard);

// Whether the README.md that the folder has lists `configs`.
absl::StatusOr<bool> ListsSubsets(const std::string& folder);

// The shards of the `subset` and `split` that the settings state. Empty if the folder has none at
// all.
absl::StatusOr<std::vector<std::string>> FindInHubFolder(const Input& input,
                                                         const std::string& folder,
                                                         ShardTest is_shard);

// Those whose names put them in the split, or all if it is empty.
absl::StatusOr<std::vector<std::string>> FilesOfSplit(const std::vector<std::string>& files,
                                                      const std::string& split);

}  // namespace ladle
