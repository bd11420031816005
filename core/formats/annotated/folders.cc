#include "core/formats/annotated/folders.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/data/split_choice.h"
#include "core/formats/files/split_names.h"
#include "core/storage/paths.h"

namespace ladle {

std::string_view StemOf(std::string_view path) {
  const std::string_view name = NameOf(path);
  return name.substr(0, name.rfind('.'));
}

std::string NormalPath(const std::string& folder, std::string path) {
  std::ranges::replace(path, '\\', '/');
  path = AbsolutePath(ResolvePath(folder, path));
  if (IsBucketPath(path)) return path;
  return std::string(
      absl::StripSuffix(std::filesystem::path(path).lexically_normal().native(), "/"));
}

std::string FindSubfolder(const std::string& folder, std::span<const FolderEntry> entries,
                          std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (const FolderEntry& entry : entries) {
      if (entry.is_folder && absl::EqualsIgnoreCase(entry.name, name)) {
        return JoinPath(folder, entry.name);
      }
    }
  }
  return "";
}

std::vector<std::string> SplitFoldersAmong(std::span<const FolderEntry> entries,
                                           const std::string& split) {
  std::vector<std::string> folders;
  for (const FolderEntry& entry : entries) {
    if (entry.is_folder) folders.push_back(entry.name);
  }
  if (auto chosen = ChooseSplits(folders, split); chosen.ok() && !split.empty()) {
    return *std::move(chosen);
  }
  const size_t others = std::erase_if(folders, [](auto& name) { return !ParseSplitName(name); });
  // Alone among other folders, 'train' is more likely a vehicle.
  if (folders.size() == 1 && others > 0) folders.clear();
  return folders;
}

absl::StatusOr<bool> AllPaths(
    const Input& input, absl::FunctionRef<absl::StatusOr<bool>(const std::string& path)> test) {
  for (const std::string& path : input.paths) {
    absl::StatusOr<bool> passes = test(path);
    if (absl::IsUnavailable(passes.status())) return passes;
    if (!passes.value_or(false)) return false;
  }
  return true;
}

}  // namespace ladle
