#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "core/data/shard_folder.h"

namespace ladle {

// Opens TFRecords by the `shardLengths` in the dataset_info.json that TFDS leaves beside them.
// Nothing unless every shard is named and counted as TFDS does it. Fails only if storage is
// unavailable.
absl::StatusOr<std::optional<Shortcut>> ShortcutByTfdsCounts(const Split& split);

}  // namespace ladle
