#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace ladle {

// The class that a record's number stands for. `num_classes` is 0 if it is not known. One out of
// range is no bad record, so it is never skipped; the error calls it `noun` and ends in `remedy`.
inline absl::StatusOr<int> ClassOf(int64_t stored, int64_t offset, int num_classes,
                                   std::string_view noun, std::string_view remedy) {
  const int64_t limit = num_classes > 0 ? num_classes : std::numeric_limits<int>::max();
  if (stored >= -offset && stored < limit - offset) return stored + offset;
  return absl::DataLossError(absl::StrCat(
      noun, " ", stored, offset == 0 ? "" : absl::StrCat(" with label_offset ", offset),
      " is outside 0 to ", limit - 1, "; ", remedy));
}

}  // namespace ladle
