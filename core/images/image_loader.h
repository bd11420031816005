#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/base/call_once.h"
#include "absl/status/statusor.h"
#include "core/codec/decoder.h"
#include "core/data/dataset.h"
#include "core/images/copy_store.h"
#include "core/images/decoded_images.h"
#include "core/images/record_bits.h"
#include "core/images/seek_store.h"

namespace ladle {

// Decodes a dataset's images, and remembers what makes the next pass faster: which are sound, their
// seek points, their copies, and with `cache_decoded` their pixels. None of that changes a pixel.
// Open() and Decode() are for the originals; what pipelines get comes from SampleImage.
// Thread-safe.
class ImageLoader {
 public:
  // Refuses a dataset whose images would come out nearly black for want of a `value_range`.
  static absl::StatusOr<std::shared_ptr<const ImageLoader>> Create(
      std::shared_ptr<const Dataset> dataset, const Storage& storage);

  const Dataset& dataset() const { return *dataset_; }
  // 0 if the dataset has none.
  int max_side() const { return dataset_->spec.max_side(); }

  // The size of the record's image. `record` must stay valid until Decode() returns.
  absl::StatusOr<Size> Open(const Record& record, Decoder& decoder) const;
  // Decodes a region of the image that Open() has just opened.
  absl::StatusOr<ImageView> Decode(int64_t index, Decoder& decoder, Rect region) const;
  // Starts fetching whichever SampleImage::Read() will need of the copy, the record and its seek
  // points.
  void Prefetch(int64_t index, Wanted wanted = Wanted::kAllFields) const;

  // Has room for nothing without `cache_decoded`.
  DecodedImages& decoded() const { return decoded_; }
  const SeekStore& seek_store() const { return seek_store_; }
  const CopyStore& copies() const { return copies_; }
  // The JPEGs that have missed the fast decoder, but for those that could not be rewritten.
  RecordBits& irregular() const { return irregular_; }
  // Whether the record's copy is worth looking for before the record is read.
  bool MayHaveCopy(int64_t index) const { return max_side() > 0 || irregular_.Has(index); }
  // About how much of the cache `max_side` takes for each record. The first call reads a few.
  double MeanCopyBytes() const;

 private:
  ImageLoader(std::shared_ptr<const Dataset> dataset, const Storage& storage);

  const std::shared_ptr<const Dataset> dataset_;
  const SeekStore seek_store_;
  const CopyStore copies_;
  mutable DecodedImages decoded_;
  // For each record, whether its whole image has been decoded without fault.
  mutable RecordBits sound_;
  mutable RecordBits irregular_;
  mutable std::atomic<int64_t> with_stray_bytes_ = 0;
  mutable absl::once_flag copies_estimated_;
  mutable double mean_copy_bytes_ = 0;
};

}  // namespace ladle
