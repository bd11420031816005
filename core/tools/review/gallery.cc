#include "core/tools/review/gallery.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"

namespace ladle {
namespace {

// A class or a flow is shown with at least so many images, if it has them, or else with none.
constexpr int64_t kLeastImages = 4;
constexpr int64_t kMostImagesOfClass = 24;
constexpr int64_t kMostImagesOfChosenClass = 400;

// How many images each of the first groups gets, as evenly as their sizes allow. The groups that
// the budget does not reach are left out.
std::vector<int64_t> ShareOut(std::span<const int64_t> sizes, int64_t budget, int64_t most) {
  std::vector<int64_t> shares;
  for (const int64_t size : sizes) {
    const int64_t share = std::min(size, kLeastImages);
    if (share > budget) break;
    shares.push_back(share);
    budget -= share;
  }
  for (int64_t level = kLeastImages; level < most; ++level) {
    const auto wanting =
        std::ranges::count_if(sizes.first(shares.size()), [&](int64_t n) { return n > level; });
    if (wanting == 0 || wanting > budget) break;
    for (size_t i = 0; i < shares.size(); ++i) shares[i] = std::min(sizes[i], level + 1);
    budget -= wanting;
  }
  return shares;
}

// Takes the largest and the least confident of the rest in turn.
std::vector<int> ByInterest(const Tally& tally) {
  const std::vector<int> largest = tally.BySize();
  std::vector<int> doubtful = largest;
  std::ranges::stable_sort(doubtful, {},
                           [&](int c) { return tally.by_class[c].mean_confidence(); });
  std::vector<int> classes;
  std::vector<bool> is_taken(tally.by_class.size());
  for (size_t i = 0; i < largest.size(); ++i) {
    for (const int label : {largest[i], doubtful[i]}) {
      if (!is_taken[label]) classes.push_back(label);
      is_taken[label] = true;
    }
  }
  return classes;
}

}  // namespace

void Extremes::Offer(const Example& example) {
  if (heap_.size() == count_) {
    if (heap_.empty() || !order_(example, heap_.front())) return;
    std::ranges::pop_heap(heap_, order_);
    heap_.pop_back();
  }
  heap_.push_back(example);
  std::ranges::push_heap(heap_, order_);
}

std::vector<Example> Extremes::Sorted() const {
  std::vector<Example> sorted = heap_;
  std::ranges::sort_heap(sorted, order_);
  return sorted;
}

ClassGallery::ClassGallery(const Tally& tally, std::span<const int> only, int64_t max_images)
    : places_(tally.by_class.size(), -1) {
  const std::vector<int> classes =
      only.empty() ? ByInterest(tally) : std::vector(only.begin(), only.end());
  std::vector<int64_t> sizes;
  sizes.reserve(classes.size());
  for (const int label : classes) sizes.push_back(tally.by_class[label].count);
  const int64_t most = only.empty() ? kMostImagesOfClass : kMostImagesOfChosenClass;
  for (int place = 0; const int64_t share : ShareOut(sizes, max_images, most)) {
    places_[classes[place]] = place;
    ++place;
    ends_.push_back({Extremes(Extremes::End::kMost, share / 2),
                     Extremes(Extremes::End::kLeast, share - share / 2)});
  }
}

void ClassGallery::Offer(TopLabel label, int64_t index) {
  const int place = places_[label.label];
  if (place < 0) return;
  ends_[place].most.Offer({label.confidence, index});
  ends_[place].least.Offer({label.confidence, index});
}

const ClassGallery::Ends* ClassGallery::Of(int label) const {
  return places_[label] < 0 ? nullptr : &ends_[places_[label]];
}

std::vector<ShownFlow> PickChanges(ListChanges list_changes, std::span<const Flow> flows,
                                   std::span<const int> only, int64_t max_images) {
  const auto is_chosen = [&](int c) { return only.empty() || std::ranges::count(only, c) > 0; };
  std::vector<ShownFlow> shown;
  std::vector<int64_t> sizes;
  for (const Flow& flow : flows) {
    if (std::ssize(shown) == max_images) break;
    if (!is_chosen(flow.from) && !is_chosen(flow.to)) continue;
    shown.push_back({flow, {}});
    sizes.push_back(flow.count);
  }
  const std::vector<int64_t> shares = ShareOut(sizes, max_images, kMostImagesOfChosenClass);
  shown.resize(shares.size());
  absl::flat_hash_map<std::pair<int, int>, Extremes> surest;
  for (size_t i = 0; i < shown.size(); ++i) {
    surest.try_emplace({shown[i].flow.from, shown[i].flow.to}, Extremes::End::kMost, shares[i]);
  }
  list_changes([&](int64_t record, TopLabel was, TopLabel is) {
    if (was.label == is.label) return;
    if (const auto found = surest.find({was.label, is.label}); found != surest.end()) {
      found->second.Offer({is.confidence, record, was.confidence});
    }
  });
  for (auto& [flow, examples] : shown) examples = surest.at({flow.from, flow.to}).Sorted();
  return shown;
}

}  // namespace ladle
