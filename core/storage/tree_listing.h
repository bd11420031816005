#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/storage/listing.h"

namespace ladle {

// The folders below a root, for a caller that will visit them all. A bucket's come from one paged
// listing, which takes a request for a thousand objects however many folders they lie in.
class TreeListing {
 public:
  // `subfolders` are the sorted names of the root's own.
  static absl::StatusOr<TreeListing> Of(const std::string& root,
                                        std::span<const std::string> subfolders, int threads);

  // Like ListFolder(), for a path below the root such as "cat/young". Each folder can be taken
  // once, and different ones at the same time.
  absl::StatusOr<std::vector<FolderEntry>> Take(const std::string& below);

 private:
  std::string root_;
  std::map<std::string, std::vector<FolderEntry>, std::less<>> listed_;
};

}  // namespace ladle
