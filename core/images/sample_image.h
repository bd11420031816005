#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/images/image_loader.h"
#include "core/images/kept_record.h"
#include "core/images/shrinker.h"

namespace ladle {

// Gets one record and its image after another, each from the cheapest place that has it:
//
//   1. its decoded pixels, with `cache_decoded`;
//   2. its copy in the cache;
//   3. the original. If `max_side` replaces that, the copy is made, and the pixels come from the
//      copy whether the cache takes it or not. An irregular JPEG that comes a second time is
//      rewritten for the cache.
//
// All three give the same pixels. Call Read(), Open() and Decode() in that order; each tells its
// `check` all the memory that is then held. Errors do not name the record. Not thread-safe.
class SampleImage {
 public:
  enum class Copy { kNone, kFound, kStored, kNotStored };

  // With kAllButImage, the original is not read if something stands in for it. The record is valid
  // until the next Read() or Release().
  absl::StatusOr<const Record*> Read(const ImageLoader& images, int64_t index, Wanted wanted,
                                     ScratchCheck check);
  // The size at which the ops get the image.
  absl::StatusOr<Size> Open(ScratchCheck check);
  // The pixels last as long as the record.
  absl::StatusOr<ImageView> Decode(Rect region, ScratchCheck check);
  // Lets go of decoded pixels that the dataset may want to drop.
  void Release() { decoded_.reset(); }

  // Does for a record all that passes over it would do for later ones, and gives the record.
  absl::StatusOr<const Record*> FillCache(const ImageLoader& images, int64_t index);

  // After Open(): the original's upright size, in which boxes and masks are given.
  Size stored_size() const { return stored_size_; }
  // These are for after Decode(). The decoder has had the original only if there is no copy.
  Copy copy() const { return outcome_; }
  const Decoder& decoder() const { return decoder_; }

 private:
  absl::Status LoadCopy(ScratchCheck check);
  absl::StatusOr<Size> OpenCopy(std::string_view jpeg);
  Original original();

  // These decode `region`, and hold no more than has been checked for.
  absl::StatusOr<ImageView> DecodeOpened(Rect region);
  absl::StatusOr<ImageView> DecodeAndRewrite(Rect region);
  absl::StatusOr<ImageView> ShrinkAndDecode(Rect region, ScratchCheck check);
  // Of the copy that has just been made and decoded.
  void StoreCopy();

  // The sample in hand.
  const ImageLoader* images_ = nullptr;
  int64_t index_ = 0;
  const Record* record_ = nullptr;
  std::shared_ptr<const DecodedImage> decoded_;
  std::optional<ImageCopy> copy_;
  Size stored_size_;
  Size size_;
  bool needs_shrinking_ = false;
  size_t held_bytes_ = 0;
  Copy outcome_ = Copy::kNone;

  // Memory that is reused.
  ReadBuffer record_buffer_;
  KeptRecord kept_record_;
  // The cache's entry, or a JPEG that has just been made.
  std::string copy_buffer_;
  Decoder decoder_;
  Decoder copy_decoder_;
  Shrinker shrinker_;
};

}  // namespace ladle
