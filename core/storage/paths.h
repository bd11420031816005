// A path names a local file, or an object as s3://bucket/key or gs://bucket/key.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ladle {

inline bool IsBucketPath(std::string_view path) {
  return path.starts_with("s3://") || path.starts_with("gs://");
}

// Where `path` leads from `base`; either may be in a bucket, and ~/ is the home folder. A bucket
// path comes back without dots, doubled or final slashes, and with any password in it blanked out.
std::string ResolvePath(const std::filesystem::path& base, std::string_view path);

// The same from any working folder.
std::string AbsolutePath(const std::string& path);

}  // namespace ladle
