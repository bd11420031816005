// Policies that draw their ops uniformly.

#include <algorithm>

#include "core/ops/boxes.h"
#include "core/ops/families.h"
#include "core/ops/make_op.h"
#include "core/ops/parameters.h"

namespace ladle {
namespace {

// Each layer applies one of the family's ops, drawn uniformly.
struct Layers {
  Family family;
  int count = 1;
  std::function<double(Rng&)> draw_level;
  double probability = 1;

  void operator()(Rng& rng, Recipe& recipe) const {
    for (int layer = 0; layer < count; ++layer) {
      const Primitive op = family.ops[rng.Below(family.ops.size())];
      if (op != Primitive::kIdentity && rng.Chance(probability)) {
        family.Apply(op, draw_level(rng), rng, recipe);
      }
    }
  }
};

// Reads the arguments that Model Garden's and Noisy Student's RandAugment share.
template <typename Spec>
absl::StatusOr<Layers> ReadTensorFlowLayers(const Spec& spec, ModelGardenConstants fallback,
                                            Border border) {
  Layers layers;
  LADLE_ASSIGN_OR_RETURN(layers.count, LADLE_NUMBER(spec, num_layers, 2, kLayerCounts));
  LADLE_ASSIGN_OR_RETURN(const ModelGardenConstants constants, ReadConstants(spec, fallback));
  LADLE_ASSIGN_OR_RETURN(layers.family, ModelGardenFamily(constants, border));
  std::erase(layers.family.ops, Primitive::kGrayscale);
  std::erase(layers.family.ops, Primitive::kBlur);
  std::erase(layers.family.ops, Primitive::kTranslateYOnlyBoxes);
  const Family all = layers.family;
  for (const std::string& name : spec.exclude_ops()) {
    LADLE_ASSIGN_OR_RETURN(const Primitive op, At("exclude_ops", all.Find(name)));
    std::erase(layers.family.ops, op);
  }
  return layers;
}

Op CheckedAtLevel(const Layers& layers, double level) {
  Op op = InfallibleOp(layers);
  op.output_size = [family = layers.family, level](StaticSize input) -> absl::StatusOr<StaticSize> {
    for (const Primitive each : family.ops) {
      if (const absl::Status status = family.CheckFits(each, level, input); !status.ok()) {
        return Invalid(status.message(), ", or set exclude_ops: [", NameOf(each), "]");
      }
    }
    return input;
  };
  return op;
}

template <typename Spec>
absl::StatusOr<Family> ReadBinnedFamily(const Spec& spec, bool wide) {
  LADLE_ASSIGN_OR_RETURN(const int bins,
                         LADLE_NUMBER(spec, num_magnitude_bins, kDefaultMagnitudeBins, {2, 1e6}));
  return ReadTorchvisionFamily(spec, wide, bins);
}

// Unlike other cutouts, this one is pushed inside at the top and left, and includes its far edges.
void FixmatchCutout(double greatest_share, Rng& rng, Recipe& recipe) {
  const Size image = recipe.size();
  const double side = rng.Uniform(0, greatest_share) * image.width;
  const auto start = [&](int extent) {
    return static_cast<int>(std::max(0.0, rng.Uniform(1, extent) - side / 2));
  };
  const int top = std::min(start(image.height), image.height - 1);
  const int left = std::min(start(image.width), image.width - 1);
  const int painted = static_cast<int>(side) + 1;
  recipe.Add(edit::Paint{Clipped({top, left, {painted, painted}}, image), {125, 123, 114}});
  if (Trace* trace = recipe.trace()) trace->EndStep(NameOf(Primitive::kCutout));
}

}  // namespace

OpOrError MakeOp(const v1::RandAugment& spec) {
  LADLE_ASSIGN_OR_RETURN(const Border border,
                         ReadBorder(spec.border_mode(), spec.fill(), kMidGray));
  LADLE_ASSIGN_OR_RETURN(Layers layers, ReadTensorFlowLayers(spec, kRandAugmentConstants, border));
  layers.family.ops.push_back(Primitive::kIdentity);
  LADLE_ASSIGN_OR_RETURN(layers.probability, LADLE_NUMBER(spec, prob_to_apply, 1, kProbability));
  const Range levels = layers.family.levels;
  LADLE_ASSIGN_OR_RETURN(const double level, LADLE_NUMBER(spec, magnitude, kNominalLevel, levels));
  const double deviation = spec.magnitude_std();
  LADLE_RETURN_IF_ERROR(CheckRange("magnitude_std", deviation, levels));
  layers.draw_level = [=](Rng& rng) {
    return deviation > 0 ? std::clamp(level + deviation * rng.Normal(), 0.0, kNominalLevel) : level;
  };
  return CheckedAtLevel(layers, level);
}

OpOrError MakeOp(const v1::NoisyStudentRandAugment& spec) {
  const Border gray = {.fill = {kMidGray, kMidGray, kMidGray}};
  LADLE_ASSIGN_OR_RETURN(Layers layers, ReadTensorFlowLayers(spec, kNoisyStudentConstants, gray));
  if (layers.family.ops.empty()) return Invalid("exclude_ops leaves no op");
  LADLE_ASSIGN_OR_RETURN(const double level,
                         LADLE_NUMBER(spec, magnitude, {}, kNoisyStudentLevels));
  layers.draw_level = [level](Rng&) { return level; };
  return CheckedAtLevel(layers, level);
}

OpOrError MakeOp(const v1::TorchvisionRandAugment& spec) {
  LADLE_ASSIGN_OR_RETURN(const Family family, ReadBinnedFamily(spec, /*wide=*/false));
  LADLE_ASSIGN_OR_RETURN(const int count, LADLE_NUMBER(spec, num_ops, 2, kLayerCounts));
  LADLE_ASSIGN_OR_RETURN(const double bin, LADLE_NUMBER(spec, magnitude, 9, family.levels));
  return InfallibleOp(Layers{family, count, [bin](Rng&) { return bin; }});
}

OpOrError MakeOp(const v1::TrivialAugmentWide& spec) {
  LADLE_ASSIGN_OR_RETURN(const Family family, ReadBinnedFamily(spec, /*wide=*/true));
  const int bins = static_cast<int>(family.levels.high) + 1;
  return InfallibleOp(Layers{family, 1, [bins](Rng& rng) { return rng.Below(bins); }});
}

OpOrError MakeOp(const v1::FixmatchRandAugment& spec) {
  LADLE_ASSIGN_OR_RETURN(const int count, LADLE_NUMBER(spec, num_ops, 2, kLayerCounts));
  LADLE_ASSIGN_OR_RETURN(const double cutout, LADLE_NUMBER(spec, cutout, 0.5, {0, 1}));
  const Layers layers = {FixmatchFamily({}), count,
                         [](Rng& rng) { return rng.Uniform(0, kNominalLevel); }};
  return InfallibleOp([=](Rng& rng, Recipe& recipe) {
    layers(rng, recipe);
    if (cutout > 0) FixmatchCutout(cutout, rng, recipe);
  });
}

}  // namespace ladle
