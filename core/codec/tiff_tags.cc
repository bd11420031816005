#include "core/codec/tiff_tags.h"

#include <algorithm>
#include <array>

#include "core/codec/byte_order.h"

namespace ladle {
namespace {

// By the number of the field's type; 0 for those that are not integers.
constexpr std::array<int, 18> kIntegerBytes = {0, 1, 0, 2, 4, 0, 1, 0, 2,
                                               4, 0, 0, 0, 0, 0, 0, 8, 8};

uint64_t Read(std::string_view tiff, uint64_t offset, int count) {
  return (tiff.starts_with("MM") ? BigEndian : LittleEndian)(tiff, offset, count);
}

}  // namespace

std::string_view FindTiffTag(std::string_view tiff, TiffTag tag) {
  // BigTIFF widens offsets and counts. An entry is a tag, a type, a count and a value.
  const bool is_big = Read(tiff, 2, 2) == 43;
  const int word = is_big ? 8 : 4;
  const int count_bytes = is_big ? 8 : 2;
  const uint64_t directory = Read(tiff, word, word);
  const uint64_t entries = std::min<uint64_t>(Read(tiff, directory, count_bytes), UINT16_MAX);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + count_bytes + i * (4 + 2 * word);
    if (Read(tiff, entry, 2) != static_cast<uint64_t>(tag)) continue;
    const uint64_t type = Read(tiff, entry + 2, 2);
    const int bytes = type < kIntegerBytes.size() ? kIntegerBytes[type] : 0;
    if (bytes == 0) return {};
    const uint64_t value = entry + 4 + word;
    const bool is_inline = Read(tiff, entry + 4, word) <= static_cast<uint64_t>(word / bytes);
    return BytesAt(tiff, is_inline ? value : Read(tiff, value, word), bytes);
  }
  return {};
}

uint64_t ReadTiffTag(std::string_view tiff, TiffTag tag) {
  const std::string_view bytes = FindTiffTag(tiff, tag);
  return bytes.empty() ? 0 : Read(tiff, bytes.data() - tiff.data(), static_cast<int>(bytes.size()));
}

}  // namespace ladle
