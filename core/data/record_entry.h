#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace ladle {

// One record's part of a shard's index. Cached indexes are these, exactly as they lie in memory.
struct RecordEntry {
  uint64_t offset = 0;
  // Without the format's framing.
  uint32_t length = 0;
  uint32_t checksum = 0;

  // Stands for the record's content, wherever it lies.
  uint64_t digest() const { return uint64_t{length} << 32 | checksum; }
};

// A cached index is its items exactly as they lie in memory. These two store and load such lists.
template <typename Items>
std::string_view BytesOfItems(const Items& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(*items.data())};
}

template <typename T, typename Items = std::vector<T>>
Items TakeItems(std::string_view& bytes, size_t count = SIZE_MAX) {
  Items items(std::min(count, bytes.size() / sizeof(T)));
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(T)));
  return items;
}

}  // namespace ladle
