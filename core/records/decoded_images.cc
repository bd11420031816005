#include "core/records/decoded_images.h"

#include <tuple>

#include "core/kernels/copy.h"

namespace ladle {

DecodedImages::DecodedImages(int64_t num_records, std::shared_ptr<DecodedBudget> budget)
    : entries_(num_records), budget_(std::move(budget)) {}

DecodedImages::~DecodedImages() {
  for (const Entry* entry : entries_) {
    if (entry != nullptr) *budget_ += CostOf(entry->pixels.size);
    delete entry;
  }
}

int64_t DecodedImages::CostOf(Size size) {
  return size.pixels() * kChannels + kReadSlackBytes + sizeof(Entry);
}

std::optional<ImageView> DecodedImages::Find(int64_t record) const {
  const Entry* entry = entries_.empty() ? nullptr : entries_[record].load();
  return entry == nullptr ? std::nullopt : std::optional(entry->pixels);
}

bool DecodedImages::HasRoomFor(Size size) const {
  return !entries_.empty() && *budget_ >= CostOf(size);
}

void DecodedImages::Keep(int64_t record, ImageView whole) {
  auto entry = std::make_unique<Entry>();
  const MutableImageView copy = entry->buffer.Reset(whole.size);
  Copy(whole, copy);
  entry->pixels = copy;
  // Another worker may have taken the last of the budget, or kept the same record.
  const Entry* none = nullptr;
  const int64_t left = *budget_ -= CostOf(whole.size);
  if (left >= 0 && entries_[record].compare_exchange_strong(none, entry.get())) {
    std::ignore = entry.release();
  } else {
    *budget_ += CostOf(whole.size);
  }
}

}  // namespace ladle
