// How each library turns an op's level into its argument.

#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/config/checks.h"
#include "core/ops/op.h"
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

// `spec` has the fields cutout_const and translate_const.
absl::StatusOr<ModelGardenConstants> ReadConstants(const google::protobuf::Message& spec,
                                                   ModelGardenConstants fallback);

absl::StatusOr<Family> ModelGardenFamily(ModelGardenConstants constants, Border border);
Family PillowFamily(Rgb fill);
// RandAugment's ranges or, if `wide`, TrivialAugmentWide's.
Family TorchvisionFamily(bool wide, int bins, Filter filter, Rgb fill);
Family FixmatchFamily(Rgb fill);

}  // namespace ladle
