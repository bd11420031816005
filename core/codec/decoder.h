#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "core/codec/jpeg.h"
#include "core/kernels/image.h"

namespace ladle {

// Decodes one image after another to RGB, choosing the format by its bytes. It works in two steps,
// so that the crop can be chosen from the size before any pixel is decoded. All errors are bad
// records. Not thread-safe.
class Decoder {
 public:
  // `encoded` must stay valid until Decode() returns.
  absl::StatusOr<Size> Open(std::string_view encoded);

  // The pixels of `region`, valid until the next Open(). Unless the image is `known_sound`, all of
  // it is checked, so that the verdict never depends on the region. Call once after Open().
  absl::StatusOr<ImageView> Decode(Rect region, bool known_sound);

 private:
  JpegDecoder jpeg_;
  ImageBuffer buffer_;
  // The whole image if it is not a JPEG: those are decoded on opening.
  ImageView decoded_;
};

}  // namespace ladle
