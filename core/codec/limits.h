#pragma once

#include "core/base/status.h"
#include "core/kernels/image.h"

namespace ladle {

inline constexpr int kMaxImageSide = 65535;
inline constexpr int64_t kMaxImagePixels = 1 << 28;
// Real progressive JPEGs have about ten scans; each costs a sweep over the whole image.
inline constexpr int kMaxScans = 500;

// Refuses a declared size before memory is spent on it.
inline absl::Status CheckDeclaredSize(Size size) {
  if (std::max(size.height, size.width) <= kMaxImageSide && size.pixels() <= kMaxImagePixels) {
    return absl::OkStatus();
  }
  return BadRecord(absl::StrCat("the image is ", size.height, "x", size.width, "; the limit is ",
                                kMaxImageSide, " a side and ", kMaxImagePixels, " pixels"));
}

inline absl::Status DamagedImage(std::string_view format) {
  return BadRecord(absl::StrCat("cannot decode the ", format, " image: damaged or cut off"));
}

}  // namespace ladle
