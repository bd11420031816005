// Finds a split's shards among the files that TFDS, Hugging Face, `ladle pack` and their like leave
// in a folder, and opens them.

#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/data/shard_set.h"

namespace ladle {

// In a folder, a file counts as a format's shard if it has one of these extensions, or is named
// like train-00003-of-00008.
using ShardExtensions = std::span<const std::string_view>;

// A shard of any split, whose start can tell the format. Empty if the input has none.
absl::StatusOr<std::string> FirstShard(const Input& input, ShardExtensions extensions);

struct Split {
  std::vector<std::string> shards;
  // Where files of class names may lie.
  std::set<std::string> class_lists = {};
  // Files that are not named like shards, but might be meant as part of the split.
  std::vector<std::string> passed_over = {};
};

// The shards that the input names, or those of its `split`. Fails with DATA_LOSS if their names
// show a gap, a stale set or a copy.
absl::StatusOr<Split> FindShards(const Input& input, ShardExtensions extensions);

// Whether the split may be opened by a Shortcut that leaves it unread. A label version knows each
// record by its checksum, and only reading finds where the sound start of a damaged shard ends.
bool MayStayUnread(const Input& input, const Split& split);

// Refuses shards that hold the same records, and a file that was passed over although its first
// bytes pass `is_shard`.
absl::StatusOr<ShardSet> OpenSplit(const Input& input, const Split& split,
                                   const ShardFormat& format,
                                   absl::FunctionRef<bool(std::string_view start)> is_shard,
                                   const std::optional<Shortcut>& shortcut = std::nullopt);

}  // namespace ladle
