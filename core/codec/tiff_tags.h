#pragma once

#include <cstdint>
#include <string_view>

namespace ladle {

enum class TiffTag {
  kWidth = 256,
  kHeight = 257,
  kOrientation = 274,
  kTileWidth = 322,
  kTileHeight = 323,
  kExtraSamples = 338,
};

// Where the tag's first integer lies in the first directory of a TIFF file or of EXIF data, which
// has the same layout. Empty if there is none.
std::string_view FindTiffTag(std::string_view tiff, TiffTag tag);

// That integer, or 0.
uint64_t ReadTiffTag(std::string_view tiff, TiffTag tag);

}  // namespace ladle
