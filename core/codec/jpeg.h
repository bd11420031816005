#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/kernels/image.h"

namespace ladle {

// libjpeg-turbo's accurate decode, of only as much as a region needs. See Decoder for the contract.
class JpegDecoder {
 public:
  JpegDecoder();
  ~JpegDecoder();

  absl::StatusOr<Size> Open(std::string_view encoded);
  absl::StatusOr<ImageView> Decode(Rect region, bool known_sound, ImageBuffer& buffer);

 private:
  class Library;

  std::unique_ptr<Library> library_;
};

}  // namespace ladle
