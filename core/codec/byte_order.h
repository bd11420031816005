// Unsigned integers in a file's header. One that does not lie wholly inside the bytes reads as 0.

#pragma once

#include <cstdint>
#include <ranges>
#include <string_view>

namespace ladle {

// Empty unless all of them are there.
inline std::string_view BytesAt(std::string_view bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset) return {};
  return bytes.substr(offset, count);
}

inline uint64_t BigEndian(std::string_view bytes, uint64_t offset, int count) {
  uint64_t value = 0;
  for (const unsigned char byte : BytesAt(bytes, offset, count)) value = value << 8 | byte;
  return value;
}

inline uint64_t LittleEndian(std::string_view bytes, uint64_t offset, int count) {
  uint64_t value = 0;
  for (const unsigned char byte : std::views::reverse(BytesAt(bytes, offset, count))) {
    value = value << 8 | byte;
  }
  return value;
}

}  // namespace ladle
