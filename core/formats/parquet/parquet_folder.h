// Finds a split's Parquet files.

#pragma once

#include "absl/status/statusor.h"
#include "core/data/shard_folder.h"

namespace ladle {

bool HasParquetName(std::string_view path);

// Whether the input is Parquet files, rather than something with such a file beside it.
absl::StatusOr<bool> AreParquetFiles(const Input& input);

// The files that the input names, or those of its `split`. Refuses as FindShards() does.
absl::StatusOr<Split> FindParquetFiles(const Input& input);

}  // namespace ladle
