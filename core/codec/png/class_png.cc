#include "core/codec/png/class_png.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "core/base/status.h"
#include "core/codec/byte_order.h"
#include "core/codec/jpeg/segments.h"
#include "core/codec/limits.h"
#include "core/codec/png/flat_rows.h"
#include "core/codec/png/png_file.h"

namespace ladle {
namespace {

static_assert(std::endian::native == std::endian::little);

// Turns one row of stored pixels after another into classes, from the top.
template <typename T, int kPixelBits>
class RowClassifier {
 public:
  RowClassifier(const PngFile& file, std::string_view palette, ClassPngDecoder::ClassOf class_of,
                Plane<T> classes)
      : file_(file), palette_(palette), class_of_(class_of), classes_(classes) {}

  // `above` is the row that was added last. Both have a word of slack.
  void Add(int y, const uint8_t* row, const uint8_t* above) {
    const int width = classes_.size.width;
    T* to = classes_.Row(y);
    if (y == 0) {
      for (int x = 0; x < width; ++x) to[x] = ClassAt(row, y, x);
      return;
    }
    std::copy_n(classes_.Row(y - 1), width, to);
    const int bytes = static_cast<int>(file_.row_bytes());
    for (int word = 0; word < bytes; word += 8) {
      for (uint64_t changes = WordAt(row + word) ^ WordAt(above + word); changes != 0;) {
        const int byte = std::countr_zero(changes) / 8;
        changes &= ~(uint64_t{0xff} << byte * 8);
        const int first = (word + byte) * 8 / kPixelBits;
        const int end = std::min(first + std::max(8 / kPixelBits, 1), width);
        for (int x = first; x < end; ++x) to[x] = ClassAt(row, y, x);
      }
    }
  }

  const absl::Status& status() const { return status_; }

 private:
  struct Answer {
    int64_t value = -1;
    T class_number = 0;
  };

  T ClassAt(const uint8_t* row, int y, int x) {
    uint32_t value = 0;
    if constexpr (kPixelBits < 8) {
      const int bit = x * kPixelBits;
      value = row[bit / 8] >> (8 - kPixelBits - bit % 8) & ((1U << kPixelBits) - 1);
    } else {
      std::memcpy(&value, row + ptrdiff_t{x} * (kPixelBits / 8), kPixelBits / 8);
    }
    Answer& answer = answers_[kPixelBits <= 8 ? value : value * 0x9e3779b1U >> 24];
    if (answer.value != value) answer = {value, Ask(value, y, x)};
    return answer.class_number;
  }

  T Ask(uint32_t value, int y, int x) {
    if (!status_.ok()) return 0;
    const absl::StatusOr<int32_t> answer = class_of_(PixelOf(value));
    if (answer.ok()) return static_cast<T>(*answer);
    status_ = At(absl::StrCat("row ", y, ", column ", x), answer.status());
    return 0;
  }

  // The lowest byte of `value` is the first in the file.
  StoredPixel PixelOf(uint32_t value) const {
    const auto bytes = std::bit_cast<std::array<uint8_t, 4>>(value);
    if (file_.has_palette()) {
      const std::string_view entry = BytesAt(palette_, uint64_t{value} * kChannels, kChannels);
      StoredPixel pixel = {.number = bytes[0], .colour = {}};
      if (!entry.empty()) std::ranges::copy(entry, pixel.colour.emplace().begin());
      return pixel;
    }
    if (!file_.is_gray()) return {.number = {}, .colour = Rgb{bytes[0], bytes[1], bytes[2]}};
    if (file_.bits() == 16) return {.number = bytes[0] << 8 | bytes[1], .colour = {}};
    const auto level = static_cast<uint8_t>(bytes[0] * 255 / ((1 << file_.bits()) - 1));
    return {.number = bytes[0], .colour = Rgb{level, level, level}};
  }

  const PngFile& file_;
  const std::string_view palette_;
  const ClassPngDecoder::ClassOf class_of_;
  const Plane<T> classes_;
  // The latest answer for each hash of a value.
  std::array<Answer, 256> answers_ = {};
  absl::Status status_;
};

template <typename T, int kPixelBits>
absl::Status Classify(std::string_view encoded, const PngFile& file, PlainPngDecoder& inflater,
                      ClassPngDecoder::ClassOf class_of, Plane<T> classes) {
  const std::string_view chunk = FindFramedPngChunk(encoded, "PLTE");
  const std::string_view palette = BytesAt(chunk, 8, BigEndian(chunk, 0, 4));
  RowClassifier<T, kPixelBits> classifier(file, palette, class_of, classes);
  const int bytes = static_cast<int>(file.row_bytes());
  if (uint8_t* row = inflater.InflateStored(encoded, bytes)) {
    for (int y = 0; y < classes.size.height; ++y, row += 1 + bytes) {
      UnfilterFlatRow(row, bytes, std::max(kPixelBits / 8, 1));
      classifier.Add(y, row + 1, row - bytes);
    }
    return classifier.status();
  }
  std::array<std::vector<uint8_t>, 2> rows;
  rows.fill(std::vector<uint8_t>(bytes + sizeof(uint64_t)));
  LADLE_RETURN_IF_ERROR(file.ReadRows(PngFile::Pixel::kStored, [&](int y, const uint8_t* row) {
    std::copy_n(row, bytes, rows[y % 2].begin());
    classifier.Add(y, rows[y % 2].data(), rows[1 - y % 2].data());
  }));
  return classifier.status();
}

}  // namespace

template <typename T>
absl::Status ClassPngDecoder::Decode(std::string_view encoded, ClassOf class_of, Plane<T> classes) {
  LADLE_ASSIGN_OR_RETURN(const PngFile file, PngFile::Open(encoded));
  switch (file.pixel_bits()) {
    case 1:
      return Classify<T, 1>(encoded, file, inflater_, class_of, classes);
    case 2:
      return Classify<T, 2>(encoded, file, inflater_, class_of, classes);
    case 4:
      return Classify<T, 4>(encoded, file, inflater_, class_of, classes);
    case 8:
      return Classify<T, 8>(encoded, file, inflater_, class_of, classes);
    case 16:
      return Classify<T, 16>(encoded, file, inflater_, class_of, classes);
    case 24:
      return Classify<T, 24>(encoded, file, inflater_, class_of, classes);
    case 32:
      return Classify<T, 32>(encoded, file, inflater_, class_of, classes);
    case 0:
      return DamagedImage("PNG");
    default:
      return BadRecord("it has colours of 16 bits; save it as gray, or with colours of 8 bits");
  }
}

template absl::Status ClassPngDecoder::Decode(std::string_view, ClassOf, Plane<uint8_t>);
template absl::Status ClassPngDecoder::Decode(std::string_view, ClassOf, Plane<int32_t>);

}  // namespace ladle
