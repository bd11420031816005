#include "core/formats/hub/dataset_card.h"

#include <fnmatch.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/config/yaml.h"

namespace ladle {
namespace {

// The header with all lines but those of `configs` left blank. The others can list a hundred
// thousand classes, and a slip in them is of no concern.
std::string ConfigsIn(std::string_view text) {
  std::string kept;
  bool in_header = false;
  bool in_configs = false;
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    line = absl::StripTrailingAsciiWhitespace(line);
    if (line == "---") {
      if (in_header) return kept;
      in_header = true;
    } else if (!line.empty()) {
      if (!in_header) break;
      if (line.find_first_of(" -#]") != 0) in_configs = line.starts_with("configs:");
      if (in_configs) kept += line;
    }
    kept += '\n';
  }
  return "";
}

// Null if it is absent or holds nothing.
const Setting* Find(const Setting& section, std::string_view name) {
  for (const auto& child : section.children) {
    if (child->name == name && child->kind != Setting::Kind::kNothing) return child.get();
  }
  return nullptr;
}

absl::StatusOr<std::string> TextOf(const Setting& section, std::string_view name,
                                   std::string_view otherwise) {
  const Setting* setting = Find(section, name);
  return setting == nullptr ? std::string(otherwise) : setting->As<std::string>();
}

absl::StatusOr<Subset> ParseSubset(const Setting& config) {
  Subset subset;
  LADLE_ASSIGN_OR_RETURN(subset.name, TextOf(config, "config_name", "default"));
  if (const Setting* mark = Find(config, "default")) {
    LADLE_ASSIGN_OR_RETURN(subset.is_default, mark->As<bool>());
  }
  subset.is_default |= subset.name == "default";
  LADLE_ASSIGN_OR_RETURN(const std::filesystem::path folder, TextOf(config, "data_dir", ""));
  const Setting* files = Find(config, "data_files");
  if (files == nullptr) {
    subset.splits[""] = {(folder / "**").lexically_normal()};
    return subset;
  }
  for (const Setting* item : files->Items()) {
    const Setting* paths = item->kind == Setting::Kind::kSection ? Find(*item, "path") : item;
    if (paths == nullptr) return item->Error("it has no `path`");
    LADLE_ASSIGN_OR_RETURN(const std::string split, TextOf(*item, "split", "train"));
    for (const Setting* path : paths->Items()) {
      LADLE_ASSIGN_OR_RETURN(const std::string pattern, path->As<std::string>());
      subset.splits[split].push_back((folder / pattern).lexically_normal());
    }
  }
  if (subset.splits.empty()) return files->Error("it lists no file");
  return subset;
}

}  // namespace

absl::StatusOr<std::vector<Subset>> ParseDatasetCard(std::string_view text, std::string_view path) {
  std::vector<Subset> subsets;
  const std::string yaml = ConfigsIn(text);
  if (absl::StripAsciiWhitespace(yaml).empty()) return subsets;
  LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<Setting> header, ParseYamlSettings(yaml, path));
  const Setting* configs = Find(*header, "configs");
  if (configs == nullptr) return subsets;
  for (const Setting* config : configs->Items()) {
    // Older cards list only names.
    if (config->kind != Setting::Kind::kSection) continue;
    LADLE_ASSIGN_OR_RETURN(subsets.emplace_back(), ParseSubset(*config));
  }
  return subsets;
}

bool MatchesCardPattern(const std::string& pattern, const std::string& path) {
  const std::string shallow = absl::StrReplaceAll(pattern, {{"**/", ""}});
  return fnmatch(shallow.c_str(), path.c_str(), FNM_PATHNAME) == 0 ||
         (absl::StrContains(pattern, "**") && fnmatch(pattern.c_str(), path.c_str(), 0) == 0);
}

}  // namespace ladle
