#include "core/tools/review/mask_review.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/targets/segmentation/version_masks.h"
#include "core/tools/explain/overlay.h"

namespace ladle {
namespace {

// A record is no example of a class or a flow that has less of its pixels, unless it is the
// largest.
constexpr double kLeastShareShown = 0.002;

using LevelCounts = std::array<int64_t, kTopLevel + 1>;

// One record's pixels, by their class in the older version and in the newer. -1 is none.
struct PixelCounts {
  struct Pair {
    LevelCounts before = {};
    LevelCounts after = {};
    int64_t count = 0;
    int64_t rose = 0;
    int64_t fell = 0;
  };
  std::map<std::pair<int, int>, Pair> pairs = {};
  int64_t pixels = 0;
};

// Either may be null, and they have the same size.
PixelCounts Count(const WholeMask* older, const WholeMask* newer) {
  PixelCounts counts = {.pixels = (newer != nullptr ? newer : older)->size.pixels()};
  const auto classes_at = [&](int64_t i) {
    return std::pair(older != nullptr ? older->classes[i] : -1,
                     newer != nullptr ? newer->classes[i] : -1);
  };
  for (int64_t i = 0; i < counts.pixels;) {
    const std::pair<int, int> classes = classes_at(i);
    for (PixelCounts::Pair& pair = counts.pairs[classes];
         i < counts.pixels && classes_at(i) == classes; ++i) {
      const int before = older != nullptr ? older->levels[i] : 0;
      const int after = newer != nullptr ? newer->levels[i] : 0;
      ++pair.before[before];
      ++pair.after[after];
      ++pair.count;
      pair.rose += after > before ? 1 : 0;
      pair.fell += after < before ? 1 : 0;
    }
  }
  return counts;
}

// Adds the pixels to `tally` if they have a class, and gives their mean confidence.
float AddLevels(int label, const LevelCounts& levels, Tally* tally) {
  LabelCount all;
  for (int level = 0; level <= kTopLevel; ++level) {
    if (levels[level] == 0) continue;
    all.Add(ConfidenceOf(level), levels[level]);
    if (label >= 0 && tally != nullptr) tally->Add({label, ConfidenceOf(level)}, levels[level]);
  }
  return static_cast<float>(all.mean_confidence());
}

// Returns whether any pixel has changed class.
bool AddRecord(int64_t record, const PixelCounts& counts, Review& review, FlowCounts& flows) {
  bool has_changed = false;
  std::map<int, LabelCount> by_class;
  std::vector<std::pair<int64_t, Review::Sighting>> moved;
  for (const auto& [classes, pair] : counts.pairs) {
    const auto [from, to] = classes;
    Tally* const older = review.older ? &review.older->tally : nullptr;
    const TopLabel was = {from, AddLevels(from, pair.before, older)};
    const TopLabel is = {to, AddLevels(to, pair.after, &review.version.tally)};
    if (to >= 0) by_class[to].Add(is.confidence, pair.count);
    has_changed |= from != to;
    // That judges by the means, but each pixel has risen or fallen for itself.
    Changes& changes = review.changes;
    const int64_t rose = changes.more_confident;
    const int64_t fell = changes.less_confident;
    changes.Add(was, is, pair.count, flows);
    if (from < 0 || to < 0) continue;
    changes.more_confident = rose + pair.rose;
    changes.less_confident = fell + pair.fell;
    if (from != to) moved.push_back({pair.count, {record, is, was}});
  }
  for (const auto& [label, pixels] : by_class) {
    review.of_classes.push_back({record, {label, static_cast<float>(pixels.mean_confidence())}});
  }
  std::ranges::stable_sort(moved, std::greater(), [](const auto& each) { return each.first; });
  for (size_t i = 0; i < moved.size(); ++i) {
    if (i > 0 && moved[i].first < kLeastShareShown * counts.pixels) break;
    review.of_changes.push_back(moved[i].second);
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

absl::StatusOr<std::vector<bool>> CountPixels(Review& review, const Dataset& dataset, int threads) {
  Review::Version* const older = review.older ? &*review.older : nullptr;
  for (Review::Version* version : {older, &review.version}) {
    if (version != nullptr)
      version->tally = {std::vector<LabelCount>(version->labels->num_classes())};
  }
  review.changes = {};
  absl::Mutex mu;
  FlowCounts flows;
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
    has_changed[record] = AddRecord(record, counts, review, flows) && is.has_value();
    return absl::OkStatus();
  };
  LADLE_RETURN_IF_ERROR(InParallel(dataset.num_records(), threads, count));
  review.changes.SetFlows(flows);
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

}  // namespace ladle
