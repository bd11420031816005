// Finds a split's shards among the files that TFDS, `ladle pack` and their like leave in a folder.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace ladle {

// Whether the file describes the shards beside it, as dataset_info.json does.
bool DescribesShards(std::string_view path);

// The files in `folder`, or in the newest TFDS version below it. Empty unless some are shards.
absl::StatusOr<std::vector<std::string>> ListShardFolder(const std::string& folder);

struct Split {
  std::vector<std::string> shards;
  // The file of class names; empty if there is none.
  std::string class_list = {};
};

// `name` may join several splits with '+', and may be empty if there is only one. Fails if a
// numbered shard is missing.
absl::StatusOr<Split> ChooseSplit(const std::vector<std::string>& paths, const std::string& name,
                                  std::string_view label_key);

}  // namespace ladle
