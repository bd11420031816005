// What a file's first bytes say about it.

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/storage/storage.h"

namespace ladle {

// The first 4 KiB, or all of a smaller file.
absl::StatusOr<std::string> StartOf(const File& file);
// Errors name the file.
absl::StatusOr<std::string> StartOf(const std::string& path, const Storage& storage);

// Whether a file starts like one that annotates images.
bool IsCocoJson(std::string_view start);
bool IsYoloYaml(std::string_view start);
bool IsVocXml(std::string_view start);

// For a file that is not what it was taken for: "starts with '...'", and then, if Ladle knows the
// kind of file but does not read it, what it is and what to do.
std::string DescribeStart(std::string_view start);

// A file of a format that Ladle knows but does not read.
struct UnreadFile {
  // Its path, what it is, and a way forward.
  std::string description;
  // Whether it lies in a folder that has images too.
  bool is_beside_images = false;
};

// Looks at the file `path`, or at the first files in and just below that folder. Beside images,
// only files that annotate them count. This is for messages, so it passes over what cannot be read.
std::optional<UnreadFile> FindUnreadFile(const std::string& path, const Storage& storage);

// For an `error` in opening `path`: names the unread format, if that may be the cause.
absl::Status WithUnreadFormat(const absl::Status& error, const std::string& path,
                              const Storage& storage);

}  // namespace ladle
