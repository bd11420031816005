#pragma once

#include <algorithm>
#include <string>

#include "core/base/status.h"
#include "core/storage/file.h"

namespace ladle {

// Reads a file that a person wrote. Our parsers take every line end but the lone carriage return.
inline absl::StatusOr<std::string> ReadTextFile(const std::string& path, size_t max_bytes) {
  LADLE_ASSIGN_OR_RETURN(std::string text, ReadWholeFile(path, max_bytes));
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return text;
}

}  // namespace ladle
