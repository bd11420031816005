// What copies of images need of libjpeg-turbo besides plain decoding. Only its integer methods are
// used, which give the same bytes with any SIMD instructions or none.

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/kernels/image.h"

namespace ladle {

enum class Chroma { kFull, kHalf };

// A baseline JPEG with the standard Huffman tables.
std::string EncodeJpeg(ImageView image, int quality, Chroma chroma);

// The same coefficients in one Huffman-coded scan, with no metadata but the given EXIF orientation.
// Empty if that cannot be done. The pixels can still differ, since libjpeg smooths the blocks of a
// progressive file that lacks some scans, so the caller has to compare them.
std::optional<std::string> RewriteAsBaseline(std::string_view jpeg, int orientation);

// Decodes at 1/2, 1/4 or 1/8 of the stored size, rounded up. It never judges an image: the result
// is empty for anything but a flawless JPEG of 8 bits in gray or colour.
std::optional<ImageView> DecodeReducedJpeg(std::string_view jpeg, int divisor, ImageBuffer& buffer);

}  // namespace ladle
