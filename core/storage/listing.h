// What a folder holds, on a disk or in a bucket, and what its names suggest.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace ladle {

struct FolderEntry {
  std::string name;
  bool is_folder = false;
  // Only a bucket's listing tells these. The version is the one that StatFile() would give.
  uint64_t size = 0;
  std::string version = {};
  std::string checksum = {};
};

// Sorted by name. Follows links, but not back up the tree, and leaves out what is hidden or belongs
// to the system. Errors name the folder.
absl::StatusOr<std::vector<FolderEntry>> ListFolder(const std::string& folder);

bool IsFolder(const std::string& path);

// These leave a URI intact. An empty folder adds nothing.
std::string JoinPath(std::string_view folder, std::string_view name);
std::string_view FolderOf(std::string_view path);
std::string_view NameOf(std::string_view path);

// In lower case, without the dot.
std::string ExtensionOf(std::string_view path);
// Also of formats that cannot be decoded, so that such an image is reported, not passed over.
bool HasImageExtension(std::string_view path);

}  // namespace ladle
