#pragma once

#include <optional>
#include <string_view>

#include "core/kernels/image.h"

namespace ladle {

// Whether the bytes are a WebP that is lossy and not animated.
bool IsLossyWebp(std::string_view encoded);

// Decodes a lossy WebP straight to a smaller size, without its alpha. Empty if it is damaged.
std::optional<ImageView> DecodeReducedWebp(std::string_view webp, Size size, ImageBuffer& buffer);

}  // namespace ladle
