#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/base/rebuildable.h"
#include "core/kernels/image.h"
#include "core/storage/storage.h"

namespace ladle {

struct DecodedImage {
  ImageView pixels;
  // Of the original, which under `max_side` may be larger.
  Size stored_size = {};
  // See CopyStore::FieldsOf().
  std::string fields = {};
};

// One dataset's decoded images, kept until their budget runs out. None makes way for another: every
// record comes once a pass, so a newcomer is worth no more than what it would replace. They are
// dropped only when a stream would otherwise be refused. Thread-safe.
class DecodedImages {
 public:
  // With no records, it keeps nothing.
  DecodedImages(int64_t num_records, std::shared_ptr<DecodedBudget> budget);
  DecodedImages(const DecodedImages&) = delete;
  DecodedImages& operator=(const DecodedImages&) = delete;
  ~DecodedImages();

  // Null if the image is not kept. The result keeps the pixels alive even if they are dropped here.
  std::shared_ptr<const DecodedImage> Find(int64_t index) const {
    return entries_.empty() ? nullptr : entries_[index].load();
  }

  // Whether Keep() would probably succeed, and so whether the whole image is worth decoding.
  bool HasRoomFor(Size size) const;
  // Whether every image would be kept, if the missing ones had this size.
  bool HasRoomForAll(Size size) const;
  // Copies the pixels.
  void Keep(int64_t index, DecodedImage image);

 private:
  // Frees images until that comes to `bytes` or none is left, and returns what it came to.
  int64_t Drop(int64_t bytes);

  std::vector<std::atomic<std::shared_ptr<const DecodedImage>>> entries_;
  std::atomic<int64_t> count_ = 0;
  const std::shared_ptr<DecodedBudget> budget_;
  const Rebuildable rebuildable_;
};

}  // namespace ladle
