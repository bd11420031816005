#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace ladle::client {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace ladle::client
