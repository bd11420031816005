// The `configs` in the header of a Hugging Face dataset's README.md.

#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace ladle {

struct Subset {
  std::string name;
  bool is_default = false;
  // The patterns of each split's files, from the card's folder. If the card leaves the splits to
  // the names of the files, there is one entry, without a name.
  std::map<std::string, std::vector<std::string>> splits = {};
};

// Empty if the card lists none. Errors name `path` and the line.
absl::StatusOr<std::vector<Subset>> ParseDatasetCard(std::string_view text, std::string_view path);

// As in a shell, where `**` stands for any number of folders.
bool MatchesCardPattern(const std::string& pattern, const std::string& path);

}  // namespace ladle
