#include "core/codec/orientation.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/strip.h"
#include "core/codec/byte_order.h"
#include "core/codec/formats.h"
#include "core/codec/jpeg/segments.h"
#include "core/codec/readers.h"

namespace ladle {
namespace {

constexpr std::string_view kExifMark("Exif\0\0", 6);
constexpr int kJpegApp1 = 0xe1;

// Stored rows and columns are reversed first; then they change places.
struct Turn {
  explicit Turn(int o)
      : reverses_rows(o == 3 || o == 4 || o == 6 || o == 7),
        reverses_columns(o == 2 || o == 3 || o == 7 || o == 8),
        transposes(o >= 5) {}

  bool reverses_rows;
  bool reverses_columns;
  bool transposes;
};

// EXIF data is laid out as a TIFF file, whose first directory lists entries of a tag, a type, a
// count and a value. This gives the first integer of the orientation's entry, or 0.
uint64_t ReadOrientationTag(std::string_view exif) {
  constexpr uint64_t kOrientationTag = 274;
  constexpr uint64_t kEntryBytes = 12;
  // By the number of the type; 0 for those that are not integers.
  constexpr std::array<int, 10> kIntegerBytes = {0, 1, 0, 2, 4, 0, 1, 0, 2, 4};
  const auto read = [exif](uint64_t offset, int count) {
    return (exif.starts_with("MM") ? BigEndian : LittleEndian)(exif, offset, count);
  };
  const uint64_t directory = read(4, 4);
  for (uint64_t i = 0, entries = read(directory, 2); i < entries; ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (read(entry, 2) != kOrientationTag) continue;
    const uint64_t type = read(entry + 2, 2);
    const int bytes = type < kIntegerBytes.size() ? kIntegerBytes[type] : 0;
    const bool is_inline = read(entry + 4, 4) * bytes <= 4;
    return read(is_inline ? entry + 8 : read(entry + 8, 4), bytes);
  }
  return 0;
}

}  // namespace

int ExifOrientation(std::string_view encoded) {
  const std::string_view format = FormatOf(encoded);
  if (format == "AVIF") return AvifOrientation(encoded);
  std::string_view exif;
  if (format == "JPEG") exif = FindJpegSegment(encoded, kJpegApp1, kExifMark);
  if (format == "PNG") {
    const std::string_view chunk = FindFramedPngChunk(encoded, "eXIf");
    exif = BytesAt(chunk, 8, BigEndian(chunk, 0, 4));
  }
  if (format == "WebP") exif = FindWebpChunk(encoded, "EXIF");
  const uint64_t value = ReadOrientationTag(absl::StripPrefix(exif, kExifMark));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

Size UprightSize(Size stored, int orientation) {
  return Turn(orientation).transposes ? Size{stored.width, stored.height} : stored;
}

Rect StoredRegion(Rect upright, Size stored, int orientation) {
  const Turn turn(orientation);
  Rect region = {upright.top, upright.left, UprightSize(upright.size, orientation)};
  if (turn.transposes) std::swap(region.top, region.left);
  if (turn.reverses_rows) region.top = stored.height - region.bottom();
  if (turn.reverses_columns) region.left = stored.width - region.right();
  return region;
}

ImageView TurnUpright(ImageView stored, int orientation, ImageBuffer& buffer) {
  // Strips keep the stored rows that a transposition crosses in the cache.
  constexpr int kStripPixels = 128;
  const Turn turn(orientation);
  const uint8_t* corner = stored.Pixel(turn.reverses_rows ? stored.size.height - 1 : 0,
                                       turn.reverses_columns ? stored.size.width - 1 : 0);
  ptrdiff_t down = turn.reverses_rows ? -stored.stride : stored.stride;
  ptrdiff_t across = turn.reverses_columns ? -kChannels : kChannels;
  if (turn.transposes) std::swap(down, across);
  const MutableImageView upright = buffer.Reset(UprightSize(stored.size, orientation));
  for (int left = 0; left < upright.size.width; left += kStripPixels) {
    const int right = std::min(left + kStripPixels, upright.size.width);
    for (int y = 0; y < upright.size.height; ++y) {
      for (int x = left; x < right; ++x) {
        std::memcpy(upright.Pixel(y, x), corner + y * down + x * across, kChannels);
      }
    }
  }
  return upright;
}

}  // namespace ladle
