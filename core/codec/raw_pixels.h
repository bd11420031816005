#pragma once

#include <cstdint>
#include <cstring>

#include "core/kernels/image.h"

namespace ladle {

// From gray or RGB, each with or without alpha, which is dropped.
inline void RowToRgb(const uint8_t* row, int width, int channels, uint8_t* rgb) {
  if (channels == kChannels) {
    std::memcpy(rgb, row, width * kChannels);
  } else if (channels < kChannels) {
    for (int x = 0; x < width; ++x) std::memset(rgb + x * kChannels, row[x * channels], kChannels);
  } else {
    for (int x = 0; x < width; ++x) std::memcpy(rgb + x * kChannels, row + x * 4, kChannels);
  }
}

}  // namespace ladle
