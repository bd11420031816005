// The checksums that buckets keep of their objects' whole content. They tell files apart without a
// download, and can be made again from a copy, wherever it lies.
//
// A *method* says how: "crc32c" is GCS's, "md5" is S3's for an object that was uploaded at once,
// and "md5/8388608" is S3's where all that is larger was uploaded in parts of that size.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "core/storage/file.h"

namespace ladle {

inline constexpr std::string_view kCrc32cMethod = "crc32c";

// 0 stands for no parts.
inline std::string Md5Method(uint64_t part_bytes) {
  return part_bytes == 0 ? "md5" : absl::StrCat("md5/", part_bytes);
}

bool IsChecksumMethod(std::string_view method);

// The one method by which all their `checksum`s were made. Empty if there is none, as for local
// files. May take a request. Errors name the object.
absl::StatusOr<std::string> KeptChecksumMethod(std::span<const FileInfo> files);

// Reads the whole file, and gives the `checksum` that a bucket would keep by that method.
absl::StatusOr<std::string> ComputeChecksum(const File& file, std::string_view method);

}  // namespace ladle
