#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/codec/jpeg.h"
#include "core/codec/png.h"
#include "core/kernels/image.h"

namespace ladle {
namespace baseline {
class RegionDecoder;
}

// What is remembered about an image so that only the blocks under a region need decoding.
struct KeptSeekPoints {
  // An earlier new_seek_points() of the very same image, or empty.
  std::string_view bytes = {};
  // How much could be kept.
  size_t max_bytes = SIZE_MAX;
};

// What a dataset says about its images, beyond what their bytes do.
struct ImageSettings {
  struct Raw {
    Size size;
    // Gray or RGB, each with or without alpha.
    int channels = kChannels;
  };
  // Set if the bytes are bare pixels.
  std::optional<Raw> raw = {};
  bool apply_exif_orientation = false;
  // What is missing comes out gray.
  bool accept_cut_off_jpegs = false;
};

// Decodes one image after another to RGB, choosing the format by its bytes. It works in two steps,
// so that the crop can be chosen from the size before any pixel is decoded. All errors are bad
// records. Not thread-safe.
class Decoder {
 public:
  Decoder();
  ~Decoder();

  // `encoded` must stay valid until Decode() returns.
  absl::StatusOr<Size> Open(std::string_view encoded, const ImageSettings& settings = {});

  // Of the opened image: "JPEG", "PNG" and so on, or "raw".
  std::string_view format() const { return format_; }
  // The EXIF orientation that is being applied, from 1 (none) to 8. Sizes and regions are upright.
  int orientation() const { return orientation_; }
  // Whether Decode() has passed over bytes between a JPEG's segments.
  bool met_stray_bytes() const;

  // Whether the opened image is of the kind that has seek points.
  bool can_seek() const { return frame_.has_value(); }

  // The pixels of `region`, valid until the next Open(). Unless the image is `known_sound`, all of
  // it is checked, so that the verdict never depends on the region. Call once after Open().
  // Seek points change only the speed.
  absl::StatusOr<ImageView> Decode(Rect region, bool known_sound, KeptSeekPoints kept = {});

  // What Decode() found and is worth keeping, if anything. Valid until the next Open().
  std::string_view new_seek_points() const { return new_seek_points_; }

 private:
  // These two know nothing of orientation.
  absl::StatusOr<Size> OpenStored(std::string_view encoded, const ImageSettings& settings);
  absl::StatusOr<ImageView> DecodeStored(Rect region, bool known_sound, KeptSeekPoints kept);
  std::optional<ImageView> DecodeBaseline(Rect region, KeptSeekPoints kept);

  std::string_view format_;
  int orientation_ = 1;
  Size stored_size_;
  JpegDecoder jpeg_;
  std::optional<baseline::Frame> frame_;
  std::unique_ptr<baseline::RegionDecoder> baseline_;
  std::string new_seek_points_;
  PlainPngDecoder png_;
  ImageBuffer buffer_;
  ImageBuffer upright_;
  bool is_plain_png_ = false;
  // The whole image, for the formats that are decoded on opening.
  ImageView decoded_;
};

}  // namespace ladle
