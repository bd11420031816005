// Strings of bytes laid end to end, each after its 32-bit length, as cache entries hold them.

#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace ladle::pieces {

inline void Append(std::string_view piece, std::string& to) {
  const auto length = static_cast<uint32_t>(piece.size());
  to.append(reinterpret_cast<const char*>(&length), sizeof length).append(piece);
}

// Removes the first piece from `from`. Safe on any bytes: what is missing is left out.
inline std::string_view Take(std::string_view& from) {
  uint32_t length = 0;
  if (from.size() < sizeof length) return from = {};
  std::memcpy(&length, from.data(), sizeof length);
  const std::string_view piece = from.substr(sizeof length, length);
  from.remove_prefix(sizeof length + piece.size());
  return piece;
}

}  // namespace ladle::pieces
