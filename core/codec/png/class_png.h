#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/codec/png/png.h"
#include "core/kernels/nearest.h"

namespace ladle {

// What a pixel of a PNG holds, less any alpha. At least one of the two is set.
struct StoredPixel {
  // Its palette index, or its gray level as stored: a 1-bit image has 0 and 1.
  std::optional<int> number;
  // Unset for 16 bits, and for an index beyond the palette.
  std::optional<Rgb> colour;
};

// Decodes PNGs in which each pixel stands for a class. Such images are mostly flat, so it looks
// only at the pixels that differ from the one above them. Keeps its memory. Not thread-safe.
class ClassPngDecoder {
 public:
  using ClassOf = absl::FunctionRef<absl::StatusOr<int32_t>(const StoredPixel&)>;

  // The most that Decode() holds for each pixel.
  static constexpr size_t kScratchBytesAPixel = 4;

  // `classes` has the size that MaskPngSize() gives. `class_of` is asked about every value in the
  // image, and its first error is the result, with the pixel's place. Other errors are bad records.
  // T is uint8_t or int32_t.
  template <typename T>
  absl::Status Decode(std::string_view encoded, ClassOf class_of, Plane<T> classes);

 private:
  PlainPngDecoder inflater_;
};

}  // namespace ladle
