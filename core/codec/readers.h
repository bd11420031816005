// Opens an ImageReader for each format. Only the header is read, and the declared size is checked.

#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/codec/decoder.h"
#include "core/codec/image_reader.h"

namespace ladle {

using OpenedImage = absl::StatusOr<std::unique_ptr<ImageReader>>;

OpenedImage OpenPng(std::string_view encoded, const ImageSettings& settings);
OpenedImage OpenTiff(std::string_view encoded, const ImageSettings& settings);
OpenedImage OpenBmp(std::string_view encoded);
OpenedImage OpenWebp(std::string_view encoded);
OpenedImage OpenAvif(std::string_view encoded);
OpenedImage OpenRaw(std::string_view pixels, ImageSettings::Raw shape);
OpenedImage OpenRawSamples(std::vector<double> samples, const ImageSettings& settings);
// GIF, PNM, most BMPs and animated WebP. Of an animation, it gives the first frame.
OpenedImage OpenWithOpenCv(std::string_view encoded);

// Stops at the region's last row, so it checks nothing below. Empty to leave it to the reader.
std::optional<ImageView> DecodeSoundWebp(std::string_view encoded, Size size, Rect region,
                                         ImageBuffer& buffer);

// Whether the bytes are a WebP that is lossy and not animated.
bool IsLossyWebp(std::string_view encoded);
// Decodes such a one straight to a smaller size, without its alpha. Empty if it is damaged.
std::optional<ImageView> DecodeReducedWebp(std::string_view webp, Size size, ImageBuffer& buffer);

// What its `irot` and `imir` boxes come to, numbered as in EXIF.
int AvifOrientation(std::string_view encoded);

}  // namespace ladle
