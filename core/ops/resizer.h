// What the ops that resample share.

#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "core/ops/parameters.h"
#include "core/render/recipe.h"

namespace ladle {

inline constexpr int kNoLongestSide = std::numeric_limits<int>::max();

// Resizes with a filter drawn from the config's list.
class Resizer {
 public:
  Resizer(const IntList& interpolations, bool antialias) : antialias_(antialias) {
    for (const int each : interpolations) filters_.push_back(ToFilter(each, Filter::kLinear));
    if (filters_.empty()) filters_.push_back(Filter::kLinear);
  }

  template <typename Spec>
  explicit Resizer(const Spec& spec)
      : Resizer(spec.interpolation(), !spec.has_antialias() || spec.antialias()) {}

  void operator()(Size size, Rng& rng, Recipe& recipe) const {
    recipe.Add(edit::Resize{size, antialias_, filters_[rng.Below(filters_.size())]});
  }

 private:
  std::vector<Filter> filters_;
  bool antialias_;
};

// Rounded down.
inline int AsSide(double extent) { return static_cast<int>(std::clamp(extent, 1.0, 1e9)); }

// The shape, with the side that is now `from` pixels long becoming `to`.
inline Size Rescaled(Size image, int from, double to) {
  return {AsSide(to * image.height / from), AsSide(to * image.width / from)};
}

// As torchvision's Resize rounds it.
inline Size WithShorterSide(Size image, int side, int longest) {
  image = Rescaled(image, std::min(image.height, image.width), side);
  const int longer = std::max(image.height, image.width);
  return longer > longest ? Rescaled(image, longer, longest) : image;
}

}  // namespace ladle
