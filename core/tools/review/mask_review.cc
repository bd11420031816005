#include "core/tools/review/mask_review.h"

#include <array>
#include <map>
#include <optional>
#include <ranges>

#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/targets/segmentation/version_masks.h"
#include "core/tools/explain/overlay.h"

namespace ladle {
namespace {

using ClassPair = std::pair<int, int>;
using LevelCounts = std::array<int64_t, kTopLevel + 1>;

// One record's pixels, in the older version and in the newer.
struct PixelCounts {
  struct Pair {
    int64_t count = 0;
    int64_t levels_before = 0;
    int64_t levels_after = 0;
  };
  // By their two classes. -1 is none.
  std::map<ClassPair, Pair> pairs = {};
  // Of those that have a class in that version.
  LevelCounts before = {};
  LevelCounts after = {};
  // Of those that have one in both.
  int64_t rose = 0;
  int64_t fell = 0;
  int64_t pixels = 0;
};

// Either may be null, and they have the same size.
PixelCounts Count(const WholeMask* older, const WholeMask* newer) {
  PixelCounts counts = {.pixels = (newer != nullptr ? newer : older)->size.pixels()};
  const auto classes_at = [&](int64_t i) {
    return ClassPair(older != nullptr ? older->classes[i] : -1,
                     newer != nullptr ? newer->classes[i] : -1);
  };
  for (int64_t i = 0; i < counts.pixels;) {
    const ClassPair classes = classes_at(i);
    const bool had_class = classes.first >= 0;
    const bool has_class = classes.second >= 0;
    for (PixelCounts::Pair& pair = counts.pairs[classes];
         i < counts.pixels && classes_at(i) == classes; ++i) {
      const int before = older != nullptr ? older->levels[i] : 0;
      const int after = newer != nullptr ? newer->levels[i] : 0;
      ++pair.count;
      pair.levels_before += before;
      pair.levels_after += after;
      if (had_class) ++counts.before[before];
      if (has_class) ++counts.after[after];
      if (!had_class || !has_class) continue;
      counts.rose += after > before ? 1 : 0;
      counts.fell += after < before ? 1 : 0;
    }
  }
  return counts;
}

// Keeps the sightings that are large enough to be seen in a picture. A class or a flow that has
// none keeps its largest.
class VisibleSightings {
 public:
  // `share` is of the record's pixels.
  void Offer(const Review::Sighting& sighting, double share) {
    if (share >= kLeastShare) kept_.push_back(sighting);
    auto& [most, largest] = largest_[{sighting.was.label, sighting.is.label}];
    // Records come in any order.
    if (share < most || (share == most && sighting.record > largest.record)) return;
    most = share;
    largest = sighting;
  }

  std::vector<Review::Sighting> Take() && {
    for (const auto& [share, sighting] : largest_ | std::views::values) {
      if (share < kLeastShare) kept_.push_back(sighting);
    }
    return std::move(kept_);
  }

 private:
  static constexpr double kLeastShare = 0.002;

  std::vector<Review::Sighting> kept_;
  std::map<ClassPair, std::pair<double, Review::Sighting>> largest_;
};

// What the records add up to, besides the review's own counts.
struct Totals {
  FlowCounts flows;
  int64_t rose = 0;
  int64_t fell = 0;
  VisibleSightings of_classes;
  VisibleSightings of_changes;
};

TopLabel MeanOf(int label, int64_t levels, int64_t pixels) {
  return {label, static_cast<float>(1.0 * levels / pixels / kTopLevel)};
}

void AddLevels(const LevelCounts& levels, Tally& tally) {
  for (int level = 0; level <= kTopLevel; ++level) {
    tally.all.Add(ConfidenceOf(level), levels[level]);
    tally.histogram[ConfidenceBin(ConfidenceOf(level))] += levels[level];
  }
}

// Returns whether any pixel has changed class.
bool AddRecord(int64_t record, const PixelCounts& counts, bool for_page, Review& review,
               Totals& totals) {
  AddLevels(counts.after, review.version.tally);
  if (review.older) AddLevels(counts.before, review.older->tally);
  totals.rose += counts.rose;
  totals.fell += counts.fell;
  bool has_changed = false;
  std::map<int, LabelCount> by_class;
  for (const auto& [classes, pair] : counts.pairs) {
    const auto [from, to] = classes;
    const TopLabel was = MeanOf(from, pair.levels_before, pair.count);
    const TopLabel is = MeanOf(to, pair.levels_after, pair.count);
    if (review.older && from >= 0)
      review.older->tally.by_class[from].Add(was.confidence, pair.count);
    if (to >= 0) review.version.tally.by_class[to].Add(is.confidence, pair.count);
    review.changes.Add(was, is, pair.count, totals.flows);
    has_changed |= from != to;
    if (!for_page || to < 0) continue;
    by_class[to].Add(is.confidence, pair.count);
    if (from >= 0 && from != to) {
      totals.of_changes.Offer({record, is, was}, 1.0 * pair.count / counts.pixels);
    }
  }
  for (const auto& [label, pixels] : by_class) {
    totals.of_classes.Offer({record, {label, static_cast<float>(pixels.mean_confidence())}},
                            1.0 * pixels.count / counts.pixels);
  }
  return has_changed;
}

absl::StatusOr<std::optional<WholeMask>> MaskIn(const Review::Version* version,
                                                const Dataset& dataset, int64_t record) {
  if (version == nullptr || version->labels->top_labels()[record].label < 0) return std::nullopt;
  return At(absl::StrCat("label version ", Quoted(version->name), ": index ", record),
            ReadWholeMask(*version->labels, dataset, record));
}

}  // namespace

absl::StatusOr<std::vector<bool>> CountPixels(Review& review, const Dataset& dataset, bool for_page,
                                              int threads) {
  Review::Version* const older = review.older ? &*review.older : nullptr;
  for (Review::Version* version : {older, &review.version}) {
    if (version != nullptr)
      version->tally = {std::vector<LabelCount>(version->labels->num_classes())};
  }
  review.changes = {};
  absl::Mutex mu;
  Totals totals;
  std::vector<bool> has_changed(dataset.num_records());
  const auto count = [&](int64_t record) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const auto was, MaskIn(older, dataset, record));
    LADLE_ASSIGN_OR_RETURN(const auto is, MaskIn(&review.version, dataset, record));
    if (!was && !is) return absl::OkStatus();
    if (was && is && was->size != is->size) {
      return Invalid("index ", record, ": the two teachers saw images of different sizes");
    }
    const PixelCounts counts = Count(was ? &*was : nullptr, is ? &*is : nullptr);
    const absl::MutexLock lock(mu);
    has_changed[record] = AddRecord(record, counts, for_page, review, totals) && is.has_value();
    return absl::OkStatus();
  };
  LADLE_RETURN_IF_ERROR(InParallel(dataset.num_records(), threads, count));
  review.changes.SetFlows(totals.flows);
  // Changes::Add() has judged by the means, but each pixel has risen or fallen for itself.
  review.changes.more_confident = totals.rose;
  review.changes.less_confident = totals.fell;
  review.of_classes = std::move(totals.of_classes).Take();
  review.of_changes = std::move(totals.of_changes).Take();
  return has_changed;
}

Overlay MaskOverlay(const LabelVersion& version, const Dataset& dataset) {
  return [&](int64_t index, const Record&, Size, MutableImageView picture) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(WholeMask mask, ReadWholeMask(version, dataset, index));
    const PointMap to_mask = {.xx = 1.0 * mask.size.width / picture.size.width,
                              .yy = 1.0 * mask.size.height / picture.size.height};
    DrawMask({std::move(mask.classes), mask.size, to_mask, /*ignore_label=*/-1}, picture);
    return absl::OkStatus();
  };
}

std::string OverlayColour(int label) {
  if (label == 0) return "";
  // A pixel beside another class is on an outline, which has the colour unmixed.
  ImageBuffer buffer;
  const MutableImageView picture = buffer.Reset({1, 2});
  DrawMask({{label, 0}, picture.size, {}, /*ignore_label=*/-1}, picture);
  const uint8_t* const pixel = picture.Pixel(0, 0);
  return absl::StrFormat("#%02x%02x%02x", pixel[0], pixel[1], pixel[2]);
}

}  // namespace ladle
