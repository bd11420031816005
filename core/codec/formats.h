// What the first bytes of an image say, without decoding it.

#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace ladle {

// Enough for FormatOf().
inline constexpr size_t kSignatureBytes = 16;

// "JPEG", "PNG", "WebP", "BMP", "GIF", "TIFF" or "PNM"; empty for anything else.
std::string_view FormatOf(std::string_view encoded);

// Refuses an image of any format but JPEG that is plainly cut off or declares too large a size.
absl::Status CheckHeader(std::string_view encoded);

// The value of white in a PGM or PPM image.
int PnmMaxValue(std::string_view pnm);

// "its 20 bytes start with '...'", and what they seem to be, for messages.
std::string DescribeBytes(std::string_view bytes);

}  // namespace ladle
