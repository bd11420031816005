// Images as the kernels see them: 8-bit RGB, interleaved, in memory that someone else owns.
//
// Every kernel gives the same bytes on every instruction set, draws no random numbers and may run
// on any thread. It writes only its destination's pixels. It may read up to kReadSlackBytes past
// the end of any source row, so sources must lie in an ImageBuffer.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace ladle {

inline constexpr int kChannels = 3;
inline constexpr int kReadSlackBytes = 256;

using Rgb = std::array<uint8_t, kChannels>;

struct Size {
  int height = 0;
  int width = 0;

  int64_t pixels() const { return int64_t{height} * width; }
  bool operator==(const Size&) const = default;
};

struct Rect {
  int top = 0;
  int left = 0;
  Size size = {};

  int bottom() const { return top + size.height; }
  int right() const { return left + size.width; }
  bool Inside(Size image) const {
    return top >= 0 && left >= 0 && bottom() <= image.height && right() <= image.width;
  }
  bool operator==(const Rect&) const = default;
};

template <typename Byte>
struct BasicImageView {
  Byte* data = nullptr;
  Size size = {};
  ptrdiff_t stride = 0;  // Bytes from one row to the next.

  static BasicImageView Packed(Byte* data, Size size) {
    return {data, size, ptrdiff_t{size.width} * kChannels};
  }

  int row_bytes() const { return size.width * kChannels; }
  Byte* Row(int y) const { return data + y * stride; }
  Byte* Pixel(int y, int x) const { return Row(y) + x * kChannels; }
  BasicImageView Window(Rect rect) const { return {Pixel(rect.top, rect.left), rect.size, stride}; }

  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer conversion does.
  operator BasicImageView<const uint8_t>() const { return {data, size, stride}; }
};

using ImageView = BasicImageView<const uint8_t>;
using MutableImageView = BasicImageView<uint8_t>;

// Memory for one image at a time, reused from one image to the next. Not thread-safe.
class ImageBuffer {
 public:
  // Returns a packed image with unspecified pixels. Earlier views into this buffer become invalid.
  MutableImageView Reset(Size size) {
    const size_t needed = size.pixels() * kChannels + kReadSlackBytes;
    // One huge photo must not keep its memory for as long as the server lives.
    TrimFor(size);
    if (needed > capacity_) {
      bytes_.reset();
      bytes_ = std::make_unique_for_overwrite<uint8_t[]>(needed);
      capacity_ = needed;
    }
    return MutableImageView::Packed(bytes_.get(), size);
  }

  // Frees the memory if it is far more than images of this size need.
  void TrimFor(Size size) {
    if (capacity_ > kKeptBytes && size.pixels() * kChannels < capacity_ / 4) *this = ImageBuffer();
  }

 private:
  static constexpr size_t kKeptBytes = 8 << 20;

  std::unique_ptr<uint8_t[]> bytes_;
  size_t capacity_ = 0;
};

// What lies outside an image, shown for the row `abcd`.
struct Border {
  enum Mode {
    kConstant,   // The fill colour.
    kEdge,       // aaa|abcd|ddd
    kReflect,    // dcb|abcd|cba
    kSymmetric,  // cba|abcd|dcb
  };
  Mode mode = kConstant;
  Rgb fill = {};
};

}  // namespace ladle
