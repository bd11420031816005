// timm's policy ops. They are no Family, because timm has several ops for one primitive, which
// differ in how they get its argument from the level.

#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ops/families.h"

namespace ladle {

struct TimmOp {
  enum Mapping { kPlain, kIncreasing, kOriginal, kRelative, kDesaturate, kRandom };

  std::string_view name;
  Primitive primitive;
  Mapping mapping = kPlain;
};

// In any case.
absl::StatusOr<TimmOp> FindTimmOp(std::string_view name);

// What all ops of one policy share.
struct TimmSettings {
  // A deviation above this stands for a uniform level from 0 to the given one.
  static constexpr double kMaxLevelStd = 100;

  double level_std = 0;
  double max_level = kNominalLevel;
  double translate_share = 0;
  double translate_pixels = 0;
  // Each op draws one of these.
  std::vector<Filter> filters;
  Border border;

  // Adds noise to the level, and then the op's edits to the recipe.
  void Apply(const TimmOp& op, double level, Rng& rng, Recipe& recipe) const;
};

}  // namespace ladle
