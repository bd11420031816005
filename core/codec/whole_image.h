// The images that are decoded whole, whatever the region. All errors are bad records.

#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "core/codec/decoder.h"
#include "core/kernels/image.h"

namespace ladle {

// Of any format that FormatOf() names but JPEG. Of an animation, the first frame.
absl::StatusOr<ImageView> DecodeWithOpenCv(std::string_view encoded, ImageBuffer& buffer);

absl::StatusOr<ImageView> DecodeRaw(std::string_view pixels, ImageSettings::Raw shape,
                                    ImageBuffer& buffer);

}  // namespace ladle
