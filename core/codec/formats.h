// What the first bytes of an image say, without decoding it.

#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/kernels/image.h"

namespace ladle {

// Enough for FormatOf().
inline constexpr size_t kSignatureBytes = 64;

// "JPEG", "PNG", "WebP", "AVIF", "BMP", "GIF", "TIFF" or "PNM"; empty for anything else.
std::string_view FormatOf(std::string_view encoded);

// Whether it is in the format of iPhones, which has AVIF's container and another codec.
bool IsHeic(std::string_view encoded);

// The size that an image of any format but JPEG, AVIF and TIFF declares. Refuses one that is
// plainly cut off or too large.
absl::StatusOr<Size> CheckedSize(std::string_view encoded);

// The value of white in a PNM image.
int PnmMaxValue(std::string_view pnm);

// "its 20 bytes start with '...'", and what they seem to be, for messages.
std::string DescribeBytes(std::string_view bytes);

}  // namespace ladle
