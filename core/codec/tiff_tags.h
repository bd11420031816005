#pragma once

#include <cstdint>
#include <string_view>

namespace ladle {

enum class TiffTag {
  kWidth = 256,
  kHeight = 257,
  kBitsPerSample = 258,
  kCompression = 259,
  kOrientation = 274,
  kTileWidth = 322,
  kTileHeight = 323,
  kExtraSamples = 338,
};

// The tag's first integer in the first directory of a TIFF file or of EXIF data, which has the same
// layout. 0 if there is none.
uint64_t ReadTiffTag(std::string_view tiff, TiffTag tag);
// The bytes of that integer. Empty if there is none.
std::string_view FindTiffTag(std::string_view tiff, TiffTag tag);

}  // namespace ladle
