// How each library turns an op's level into its argument.

#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/ops/op.h"
#include "core/ops/parameters.h"
#include "core/ops/primitives.h"

namespace ladle {

struct Family {
  // In the library's order, which is part of what a seed means.
  std::vector<Primitive> ops;
  Range levels;
  bool whole_levels = false;
  std::function<double(Primitive, double level, Size image, Rng&)> argument;
  std::function<Style(Primitive)> style;

  absl::StatusOr<Primitive> Find(std::string_view name) const;
  absl::Status CheckLevel(std::string_view field, double level) const;
  // Refuses an op whose constant was surely meant for much larger images than these.
  absl::Status CheckFits(Primitive op, double level, StaticSize image) const;

  void Apply(Primitive op, double level, Rng& rng, Recipe& recipe,
             double box_probability = 1) const {
    Style chosen = style(op);
    chosen.box_probability = box_probability;
    ladle::Apply(op, argument(op, level, recipe.size(), rng), chosen, rng, recipe);
  }
};

// The level at which Model Garden's, Pillow's and FixMatch's ranges end.
inline constexpr double kNominalLevel = 10;
inline constexpr int kDefaultMagnitudeBins = 31;

struct ModelGardenConstants {
  double cutout;
  double translate;
};
inline constexpr ModelGardenConstants kRandAugmentConstants = {40, 10};
inline constexpr ModelGardenConstants kAutoAugmentConstants = {100, 250};
inline constexpr ModelGardenConstants kNoisyStudentConstants = {40, 100};
inline constexpr Range kNoisyStudentLevels = {0, 30};
inline constexpr uint8_t kMidGray = 128;

template <typename Spec>
absl::StatusOr<ModelGardenConstants> ReadConstants(const Spec& spec,
                                                   ModelGardenConstants fallback) {
  constexpr Range kPixels = {0, kMaxOutputSide};
  LADLE_ASSIGN_OR_RETURN(fallback.cutout,
                         LADLE_NUMBER(spec, cutout_const, fallback.cutout, kPixels));
  LADLE_ASSIGN_OR_RETURN(fallback.translate,
                         LADLE_NUMBER(spec, translate_const, fallback.translate, kPixels));
  return fallback;
}

absl::StatusOr<Family> ModelGardenFamily(ModelGardenConstants constants, Border border);
Family PillowFamily(Rgb fill);
Family FixmatchFamily(Rgb fill);

struct TorchvisionRanges {
  // Whether they are TrivialAugmentWide's rather than RandAugment's.
  bool wide = false;
  int bins = kDefaultMagnitudeBins;
  bool v1 = false;
};
Family TorchvisionFamily(TorchvisionRanges ranges, Filter filter, Rgb fill);

template <typename Spec>
absl::StatusOr<Family> ReadTorchvisionFamily(const Spec& spec, bool wide, int bins) {
  LADLE_ASSIGN_OR_RETURN(const Rgb fill, ReadFill(spec.fill(), 0));
  LADLE_ASSIGN_OR_RETURN(const Filter filter, ReadWarpFilter(spec.interpolation()));
  return TorchvisionFamily({wide, bins, spec.v1()}, filter, fill);
}

}  // namespace ladle
