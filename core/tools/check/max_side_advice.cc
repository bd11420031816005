#include "core/tools/check/max_side_advice.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/batch/view_renderer.h"
#include "core/images/shrinker.h"

namespace ladle {
namespace {

constexpr int kUsualViewSide = 224;
// That of the starter config for detection.
constexpr int kUsualDetectionSide = 640;

// By the longer side.
Size MedianSize(const Census& census) {
  std::vector<std::pair<Size, int64_t>> sizes;
  int64_t left = 0;
  for (const auto& [sides, count] : census.sizes) {
    sizes.emplace_back(Size{sides.first, sides.second}, count);
    left += count;
  }
  std::ranges::sort(sizes, {}, [](const auto& each) { return LongerSide(each.first); });
  for (const auto& [size, count] : sizes) {
    left -= 2 * count;
    if (left <= 0) return size;
  }
  return {};
}

// The mean share of an image of this size that the source's views show. Empty if it is refused.
std::optional<double> ShareSeen(const Pipeline::Source& source, Size image) {
  constexpr int kDraws = 64;
  ViewRenderer renderer;
  double pixels = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    const absl::StatusOr<Rect> region =
        renderer.Choose(source, image, Rng(draw), /*copies=*/1, nullptr, /*traced=*/false);
    if (!region.ok()) return std::nullopt;
    pixels += static_cast<double>(region->size.pixels());
  }
  return pixels / kDraws / static_cast<double>(image.pixels());
}

}  // namespace

std::string AdviseMaxSide(const Dataset& dataset, const Census& census,
                          std::span<const Pipeline::Source* const> sources) {
  if (dataset.spec.has_max_side()) return "";
  const bool is_detection = dataset.schema.object_keys != nullptr && census.classes.empty();
  int view_side = !sources.empty() ? 0 : is_detection ? kUsualDetectionSide : kUsualViewSide;
  for (const Pipeline::Source* source : sources) {
    for (size_t n = 0; n < source->sizes.size(); ++n) {
      if (source->tree.nodes[n].field.empty()) continue;
      view_side = std::max(view_side, LongerSide(source->sizes[n]));
    }
  }
  // 512 for 224, so that a crop of a quarter of a photo still has about a pixel for each of the
  // view's. It is rounded up to a multiple of 32.
  const int max_side = (view_side + 13) / 14 * 32;
  const Size median = MedianSize(census);
  if (LongerSide(median) < 2 * max_side) return "";
  for (const Pipeline::Source* source : sources) {
    // A crop of so many pixels would show at least four times as much of the smaller image.
    const std::optional<double> before = ShareSeen(*source, median);
    const std::optional<double> after = ShareSeen(*source, ShrunkSize(median, max_side));
    if (!before || !after || *after > 2 * *before) return "";
  }
  return absl::StrCat("  the images, typically ", ToText(median), ", are far larger than views of ",
                      view_side, " px need; `max_side: ", max_side,
                      "` would make later passes many times faster\n");
}

}  // namespace ladle
