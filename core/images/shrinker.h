// What `max_side` makes of an image. This is the definition of the dataset's pixels, so it depends
// on nothing but the image and the settings.

#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/codec/decoder.h"
#include "ladle/v1/dataset.pb.h"

namespace ladle {

// Saved runs with `max_side` hold this, and cached copies are named by it. Any change to a copy's
// pixels needs a new one.
inline constexpr int kMaxSideVersion = 1;

// An image with fewer pixels decodes quickly in any format, so it gets no copy just for speed.
inline constexpr int64_t kMinPixelsForSpeed = int64_t{64} * 64;

// Is told how many bytes of working memory will be held in all, before they are spent. An error
// ends the attempt, unless a later call passes.
using ScratchCheck = absl::FunctionRef<absl::Status(size_t bytes)>;
inline absl::Status AnyScratch(size_t /*bytes*/) { return absl::OkStatus(); }

inline int LongerSide(Size size) { return std::max(size.height, size.width); }

absl::Status CheckMaxSide(const v1::Dataset& spec);

// The size at which the ops get an image. A `max_side` of 0 is none.
Size ShrunkSize(Size stored, int max_side);

// What a photo's copy of this size takes, to within a factor of about two.
double LikelyCopyBytes(Size size);

// An image that `decoder` has just opened.
struct Original {
  Decoder& decoder;
  // Empty if the pixels are stored as a list of numbers.
  std::string_view encoded;
  const ImageSettings& settings;
  // Upright.
  Size size;
};

// Whether a copy takes the image's place: if it is too large, or in a lossy format that is slow to
// decode. Lossless images and JPEGs that fit keep their pixels.
bool NeedsShrinking(const Original& image, int max_side);

// Keeps its memory from one image to the next. Not thread-safe.
class Shrinker {
 public:
  // Checks the whole image, and gives its copy: an upright baseline JPEG of ShrunkSize().
  absl::StatusOr<std::string> Shrink(const Original& image, int max_side, ScratchCheck check);
  // The copy's pixels before they are encoded. They last until the next call.
  absl::StatusOr<ImageView> ShrinkPixels(const Original& image, int max_side, ScratchCheck check);

 private:
  // The whole upright image, at a size that is well above `wanted` if it is not the stored one.
  absl::StatusOr<ImageView> DecodeReduced(const Original& image, Size wanted, ScratchCheck check);

  ImageBuffer reduced_;
  ImageBuffer upright_;
  ImageBuffer resized_;
};

}  // namespace ladle
