#include "core/storage/glob.h"

#include <glob.h>

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

// A name that exists as written is not a pattern, whatever commas or brackets it has.
bool AddIfExists(const fs::path& path, std::vector<std::string>& paths) {
  std::error_code unreadable;
  if (!fs::exists(path, unreadable)) return false;
  paths.push_back(path);
  return true;
}

absl::Status AddMatches(std::string_view pattern, const fs::path& base,
                        std::vector<std::string>& paths) {
  const bool from_home = pattern.starts_with("~/");
  const fs::path path = from_home ? fs::path(pattern) : base / pattern;
  if (AddIfExists(path, paths)) return absl::OkStatus();

  const fs::path literal_base = absl::StrReplaceAll(
      base.string(), {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  glob_t found = {};
  const absl::Cleanup release = [&found] { globfree(&found); };
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only against changes to the environment or locale.
  if (glob((from_home ? path : literal_base / pattern).c_str(), GLOB_NOSORT | GLOB_TILDE, nullptr,
           &found) != 0) {
    const bool is_glob = pattern.find_first_of("*?[") != std::string_view::npos;
    return absl::NotFoundError(
        absl::StrCat(path.string(), is_glob ? ": matches no file" : ": no such file"));
  }
  paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ExpandPaths(const std::vector<std::string>& patterns,
                                                     const fs::path& base) {
  std::vector<std::string> paths;
  for (const std::string& list : patterns) {
    if (!list.empty() && AddIfExists(base / list, paths)) continue;
    for (const std::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      LADLE_RETURN_IF_ERROR(AddMatches(absl::StripAsciiWhitespace(item), base, paths));
    }
  }
  if (paths.empty()) return Invalid("input_path names no file");
  // So that ./b does not sort before a.
  std::vector<std::pair<std::string, std::string>> keyed;
  keyed.reserve(paths.size());
  for (std::string& path : paths) keyed.emplace_back(fs::path(path).lexically_normal(), path);
  std::ranges::sort(keyed);
  for (size_t i = 0; i < paths.size(); ++i) paths[i] = std::move(keyed[i].second);
  return paths;
}

}  // namespace ladle
