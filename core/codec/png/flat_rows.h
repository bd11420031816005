#pragma once

#include <cstdint>
#include <cstring>

namespace ladle {

inline uint64_t WordAt(const uint8_t* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Does for one row what Unfilter() does. It is slower on photos, but much faster on an image of a
// few flat areas, whose filtered bytes are nearly all zero. `row` starts with the byte that names
// its filter, then has `bytes` more, and lies straight after the row above it.
void UnfilterFlatRow(uint8_t* row, int bytes, int pixel_bytes);

}  // namespace ladle
