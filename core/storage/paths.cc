#include "core/storage/paths.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSchemeBytes = std::string_view("s3://").size();

}  // namespace

std::string ResolvePath(const fs::path& base, std::string_view path) {
  const char* home = std::getenv("HOME");  // NOLINT(concurrency-mt-unsafe): never changed.
  if (path.starts_with("~/") && home != nullptr) return absl::StrCat(home, path.substr(1));
  std::string joined = IsBucketPath(path) ? std::string(path) : (base / path).string();
  if (!IsBucketPath(joined)) return joined;
  std::string rest = joined.substr(kSchemeBytes);
  // Paths are quoted in messages. No bucket's name has a colon, and a secret key may have slashes.
  if (rest.find(':') < rest.find('/') && rest.find('@') != std::string::npos) {
    rest.replace(0, rest.rfind('@'), "(hidden)");
  }
  const size_t query = std::min(rest.find('?'), rest.size());
  for (const char* secret : {"key=", "token=", "signature="}) {
    if (absl::StrContainsIgnoreCase(std::string_view(rest).substr(query), secret)) {
      rest = absl::StrCat("(hidden)@", rest.substr(0, query));
      break;
    }
  }
  return absl::StrCat(joined.substr(0, kSchemeBytes),
                      absl::StripSuffix(fs::path(rest).lexically_normal().string(), "/"));
}

std::string AbsolutePath(const std::string& path) {
  std::error_code ignored;
  return IsBucketPath(path) ? path : fs::absolute(path, ignored).string();
}

}  // namespace ladle
