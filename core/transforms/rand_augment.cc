#include "core/transforms/rand_augment.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/transforms/cutout.h"
#include "core/transforms/parameters.h"
#include "core/transforms/tables.h"

namespace ladle {
namespace {

constexpr double kNominalLevel = 10;

struct Settings {
  int num_layers;
  double magnitude;
  double magnitude_std;
  double prob_to_apply;
  double cutout_const;
  double translate_const;
  Border border;

  Size CutoutBox(double strength) const {
    const int side = 2 * static_cast<int>(strength * cutout_const);
    return {side, side};
  }
};

// One op about to be applied. The formulas below are Model Garden's, which its policies were
// searched with, even where a higher level makes an op weaker.
struct Layer {
  // The level over 10.
  double strength;
  const Settings& settings;
  Rng& rng;
  Recipe& recipe;

  void Add(const Edit& edit) const { recipe.Add(edit); }
  void Map(const Table& table) const { Add(edit::MapValues{table}); }
  void Warp(const Affine& affine) const { Add(edit::Warp{affine, settings.border}); }

  int Scaled(int at_nominal) const { return static_cast<int>(strength * at_nominal); }
  float Signed(double at_nominal) const { return rng.Sign() * strength * at_nominal; }
  float Factor() const { return strength * 1.8 + 0.1; }
};

Affine Rotation(float degrees, Size image) {
  const float cos = portable::CosDegrees(degrees);
  const float sin = portable::SinDegrees(degrees);
  const float last_x = image.width - 1;
  const float last_y = image.height - 1;
  return {cos, -sin, (last_x - (cos * last_x - sin * last_y)) / 2,
          sin, cos,  (last_y - (sin * last_x + cos * last_y)) / 2};
}

struct NamedOp {
  std::string_view name;
  void (*apply)(const Layer&);
};

// In Model Garden's order, which is part of what a seed means.
constexpr std::array<NamedOp, 16> kOps = {{
    {"AutoContrast", [](const Layer& l) { l.Add(edit::AutoContrast{}); }},
    {"Equalize", [](const Layer& l) { l.Add(edit::Equalize{}); }},
    {"Invert", [](const Layer& l) { l.Map(InvertTable()); }},
    {"Rotate", [](const Layer& l) { l.Warp(Rotation(l.Signed(30), l.recipe.size())); }},
    {"Posterize", [](const Layer& l) { l.Map(PosterizeTable(std::clamp(l.Scaled(4), 1, 8))); }},
    {"Solarize", [](const Layer& l) { l.Map(SolarizeTable(l.Scaled(256))); }},
    {"Color", [](const Layer& l) { l.Add(edit::Color{l.Factor()}); }},
    {"Contrast", [](const Layer& l) { l.Add(edit::Contrast{l.Factor()}); }},
    {"Brightness", [](const Layer& l) { l.Map(BlendTable(0, l.Factor())); }},
    {"Sharpness", [](const Layer& l) { l.Add(edit::Sharpness{l.Factor()}); }},
    {"ShearX", [](const Layer& l) { l.Warp({.xy = l.Signed(0.3)}); }},
    {"ShearY", [](const Layer& l) { l.Warp({.yx = l.Signed(0.3)}); }},
    {"TranslateX", [](const Layer& l) { l.Warp({.x0 = l.Signed(l.settings.translate_const)}); }},
    {"TranslateY", [](const Layer& l) { l.Warp({.y0 = l.Signed(l.settings.translate_const)}); }},
    {"Cutout",
     [](const Layer& l) {
       ChooseCutout(l.settings.CutoutBox(l.strength), l.settings.border.fill, l.rng, l.recipe);
     }},
    {"SolarizeAdd", [](const Layer& l) { l.Map(SolarizeAddTable(l.Scaled(110))); }},
}};

class RandAugmentOp : public Op {
 public:
  RandAugmentOp(const Settings& settings, std::vector<NamedOp> ops)
      : settings_(settings), ops_(std::move(ops)) {}

  absl::StatusOr<StaticSize> OutputSize(StaticSize input) const override {
    const Size box = settings_.CutoutBox(settings_.magnitude / kNominalLevel);
    if (std::ranges::count(ops_, "Cutout", &NamedOp::name) == 0 || !AlwaysCovers(box, input)) {
      return input;
    }
    return Invalid("Cutout's ", ToText(box), " box always covers the whole ", ToText(*input),
                   " image; lower cutout_const, or set exclude_ops: [Cutout]");
  }

  absl::Status Choose(Rng& rng, Recipe& recipe) const override {
    for (int layer = 0; layer < settings_.num_layers; ++layer) {
      // The extra choice is the identity.
      const size_t choice = rng.Below(ops_.size() + 1);
      if (choice == ops_.size() || !rng.Chance(settings_.prob_to_apply)) continue;
      double level = settings_.magnitude;
      if (settings_.magnitude_std > 0) {
        level = std::clamp(level + settings_.magnitude_std * rng.Normal(), 0.0, kNominalLevel);
      }
      ops_[choice].apply({level / kNominalLevel, settings_, rng, recipe});
    }
    return absl::OkStatus();
  }

 private:
  Settings settings_;
  std::vector<NamedOp> ops_;
};

absl::StatusOr<std::vector<NamedOp>> RemainingOps(const v1::RandAugment& spec) {
  std::vector<NamedOp> ops(kOps.begin(), kOps.end());
  for (const std::string& excluded : spec.exclude_ops()) {
    if (std::ranges::count(kOps, excluded, &NamedOp::name) == 0) {
      std::vector<std::string> names(kOps.size());
      std::ranges::transform(kOps, names.begin(), &NamedOp::name);
      return Invalid("exclude_ops: ", UnknownName("op", excluded, names));
    }
    std::erase_if(ops, [&](const NamedOp& op) { return op.name == excluded; });
  }
  return ops;
}

}  // namespace

OpOrError MakeOp(const v1::RandAugment& spec) {
  if (spec.border_mode() != v1::BORDER_MODE_CONSTANT &&
      spec.border_mode() != v1::BORDER_MODE_SYMMETRIC) {
    return Invalid("border_mode must be constant or symmetric");
  }
  LADLE_ASSIGN_OR_RETURN(const Border border, ReadBorder(spec.border_mode(), spec.fill(), 128));
  const Settings settings = {
      .num_layers = spec.has_num_layers() ? spec.num_layers() : 2,
      .magnitude = spec.has_magnitude() ? spec.magnitude() : kNominalLevel,
      .magnitude_std = spec.magnitude_std(),
      .prob_to_apply = spec.has_prob_to_apply() ? spec.prob_to_apply() : 1,
      .cutout_const = spec.has_cutout_const() ? spec.cutout_const() : 40,
      .translate_const = spec.has_translate_const() ? spec.translate_const() : 10,
      .border = border};
  LADLE_RETURN_IF_ERROR(CheckRange("num_layers", settings.num_layers, {0, 64}));
  LADLE_RETURN_IF_ERROR(CheckRange("magnitude", settings.magnitude, {0, 100}));
  LADLE_RETURN_IF_ERROR(CheckRange("magnitude_std", settings.magnitude_std, {0, 100}));
  LADLE_RETURN_IF_ERROR(CheckRange("prob_to_apply", settings.prob_to_apply, kProbability));
  LADLE_RETURN_IF_ERROR(CheckRange("cutout_const", settings.cutout_const, {0, kMaxOutputSide}));
  LADLE_RETURN_IF_ERROR(
      CheckRange("translate_const", settings.translate_const, {0, kMaxOutputSide}));
  LADLE_ASSIGN_OR_RETURN(std::vector<NamedOp> ops, RemainingOps(spec));
  return std::make_unique<RandAugmentOp>(settings, std::move(ops));
}

}  // namespace ladle
