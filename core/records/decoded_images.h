#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/kernels/image.h"
#include "core/storage/options.h"

namespace ladle {

// One dataset's decoded images, kept until the budget runs out. None is ever evicted: every record
// comes once a pass, so a newcomer is worth no more than what it would replace. Thread-safe.
class DecodedImages {
 public:
  // With no records, it keeps nothing.
  DecodedImages(int64_t num_records, std::shared_ptr<DecodedBudget> budget);
  DecodedImages(const DecodedImages&) = delete;
  DecodedImages& operator=(const DecodedImages&) = delete;
  ~DecodedImages();

  // Valid for as long as this lives.
  std::optional<ImageView> Find(int64_t record) const;

  // Whether Keep() would probably succeed, and so whether the whole image is worth decoding.
  bool HasRoomFor(Size size) const;
  void Keep(int64_t record, ImageView whole);

 private:
  struct Entry {
    ImageBuffer buffer;
    ImageView pixels;
  };

  static int64_t CostOf(Size size);

  std::vector<std::atomic<const Entry*>> entries_;
  const std::shared_ptr<DecodedBudget> budget_;
};

}  // namespace ladle
