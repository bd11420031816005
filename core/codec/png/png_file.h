#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/kernels/image.h"

namespace ladle {

// Any PNG, read row by row through libpng. Of an animation it gives the image that plain viewers
// show. It points into the encoded bytes. All errors are bad records.
class PngFile {
 public:
  // Reads only the header, and refuses a file that is cut off.
  static absl::StatusOr<PngFile> Open(std::string_view encoded);

  Size size() const { return size_; }
  // Of a stored sample or palette index.
  int bits() const { return bits_; }
  // Of a whole stored pixel, alpha included. 0 if PNG has no such kind of pixel.
  int pixel_bits() const { return pixel_bits_; }
  size_t row_bytes() const { return (size_t{1} * size_.width * pixel_bits_ + 7) / 8; }
  bool has_palette() const { return has_palette_; }
  bool is_gray() const { return is_gray_; }
  bool is_rgba() const { return is_rgba_; }

  // What a pixel of a row is made of. Alpha is dropped unless said, and gray of under 8 bits is
  // scaled.
  enum class Pixel {
    // Three bytes. Of deeper samples, they are the top bytes.
    kRgb,
    // Three samples of two bytes, the high one first. Only for a file of 16 bits.
    kDeepRgb,
    // One byte. Only for a file with a palette.
    kIndex,
    // Four bytes. Only for a file that stores just those.
    kRgba,
    // Whatever the file stores, with its bits packed: row_bytes() a row.
    kStored,
  };

  // Shows `take` each row from the top, and checks the file to its end.
  absl::Status ReadRows(Pixel pixel, absl::FunctionRef<void(int y, const uint8_t* row)> take) const;
  // The most that ReadRows() holds.
  size_t WorkingBytes() const;

 private:
  std::string_view encoded_;
  Size size_;
  int bits_ = 0;
  int pixel_bits_ = 0;
  bool has_palette_ = false;
  bool is_gray_ = false;
  bool is_rgba_ = false;
  bool is_interlaced_ = false;
};

}  // namespace ladle
