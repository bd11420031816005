// Looks into the folders of a dataset that has annotation files.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/data/input.h"

namespace ladle {

// A file's name without its folder and its extension.
std::string_view StemOf(std::string_view path);

// Where `path`, which may have backslashes, leads from `folder`: absolute, and without dots.
std::string NormalPath(const std::string& folder, std::string path);

// The path of the first of these subfolders that a folder has, in any case; or empty.
std::string FindSubfolder(const std::string& folder, std::span<const FolderEntry> entries,
                          std::initializer_list<std::string_view> names);

// The names of a folder's subfolders that the setting `split` chooses, or if it chooses none, of
// all that look like splits.
std::vector<std::string> SplitFoldersAmong(std::span<const FolderEntry> entries,
                                           const std::string& split);

// Whether all of the input's paths pass `test`. What cannot be read does not, except in an outage.
absl::StatusOr<bool> AllPaths(
    const Input& input, absl::FunctionRef<absl::StatusOr<bool>(const std::string& path)> test);

}  // namespace ladle
