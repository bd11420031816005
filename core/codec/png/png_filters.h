#pragma once

#include <cstddef>
#include <cstdint>

#include "core/kernels/image.h"

namespace ladle {

enum PngFilter { kPngNone, kPngSub, kPngUp, kPngAverage, kPngPaeth };

// Unfilter() may read this far past the end of a row.
inline constexpr int kUnfilterOverrunBytes = 4;

// Undoes PNG's five row filters in place, for the first `size` pixels of 1, 3 or 4 bytes. Each row
// starts with the byte that names its filter, and a row of zeros lies above the first.
void Unfilter(uint8_t* rows, ptrdiff_t stride, int pixel_bytes, Size size);

}  // namespace ladle
