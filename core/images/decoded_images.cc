#include "core/images/decoded_images.h"

#include "core/kernels/copy.h"

namespace ladle {
namespace {

struct Entry {
  ImageBuffer buffer;
  DecodedImage image;
};

int64_t CostOf(Size size) { return size.pixels() * kChannels + kReadSlackBytes + sizeof(Entry); }
int64_t CostOf(const DecodedImage& image) {
  return CostOf(image.pixels.size) + std::ssize(image.fields);
}

}  // namespace

DecodedImages::DecodedImages(int64_t num_records, std::shared_ptr<DecodedBudget> budget)
    : entries_(num_records),
      budget_(std::move(budget)),
      rebuildable_([this](Rebuildable::Demand demand, int64_t& missing_bytes) {
        const int64_t freed = demand == Rebuildable::Demand::kAll ? Drop(missing_bytes) : 0;
        missing_bytes -= freed;
        return freed > 0;
      }) {}

DecodedImages::~DecodedImages() { Drop(INT64_MAX); }

bool DecodedImages::HasRoomFor(Size size) const {
  return !entries_.empty() && *budget_ >= CostOf(size);
}

bool DecodedImages::HasRoomForAll(Size size) const {
  return !entries_.empty() && *budget_ / CostOf(size) >= std::ssize(entries_) - count_;
}

void DecodedImages::Keep(int64_t index, DecodedImage image) {
  const int64_t cost = CostOf(image);
  const auto entry = std::make_shared<Entry>();
  const MutableImageView copy = entry->buffer.Reset(image.pixels.size);
  Copy(image.pixels, copy);
  entry->image = std::move(image);
  entry->image.pixels = copy;
  // Another worker may have taken the last of the budget, or kept the same record.
  std::shared_ptr<const DecodedImage> none;
  const int64_t left = *budget_ -= cost;
  if (left >= 0 && entries_[index].compare_exchange_strong(none, {entry, &entry->image})) {
    ++count_;
  } else {
    *budget_ += cost;
  }
}

int64_t DecodedImages::Drop(int64_t bytes) {
  int64_t freed = 0;
  for (auto& entry : entries_) {
    if (freed >= bytes || count_ == 0) break;
    if (const std::shared_ptr<const DecodedImage> image = entry.exchange(nullptr)) {
      freed += CostOf(*image);
      --count_;
    }
  }
  *budget_ += freed;
  return freed;
}

}  // namespace ladle
