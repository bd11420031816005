#pragma once

#include <string_view>

namespace ladle {

// Whether every strip or tile of the first page decompresses. OpenCV has libtiff go on after one
// that does not, and returns the garbage as pixels.
bool TiffStripsAreSound(std::string_view tiff);

}  // namespace ladle
