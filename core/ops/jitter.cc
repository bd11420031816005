// Ops that change colours by random amounts.

#include <algorithm>
#include <array>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "core/ops/make_op.h"
#include "core/ops/parameters.h"
#include "core/ops/primitives.h"

namespace ladle {
namespace {

using enum Primitive;

constexpr Range kHueTurns = {-0.5, 0.5};

void TurnHue(double turns, bool like_pillow, Recipe& recipe) {
  if (like_pillow) {
    recipe.Add(edit::PillowHue{static_cast<uint8_t>(static_cast<int>(turns * 255))});
  } else {
    recipe.Add(edit::Hsv{static_cast<float>(turns), 1});
  }
  if (Trace* trace = recipe.trace()) trace->EndStep("Hue", absl::StrCat("turns ", turns));
}

void ShuffleChannels(Rng& rng, Recipe& recipe) {
  std::array<int, kChannels> order = {0, 1, 2};
  for (int c = 1; c < kChannels; ++c) std::swap(order[c], order[rng.Below(c + 1)]);
  const auto draw = [order](ImageView source, MutableImageView destination) {
    for (int y = 0; y < source.size.height; ++y) {
      const uint8_t* from = source.Row(y);
      uint8_t* to = destination.Row(y);
      for (int i = 0; i < source.row_bytes(); i += kChannels) {
        for (int c = 0; c < kChannels; ++c) to[i + c] = from[i + order[c]];
      }
    }
  };
  if (!std::ranges::is_sorted(order)) recipe.Add(edit::Draw{recipe.size(), draw});
  if (Trace* trace = recipe.trace()) trace->EndStep("Channels", absl::StrJoin(order, ", "));
}

}  // namespace

OpOrError MakeOp(const v1::ColorJitter& spec) {
  LADLE_ASSIGN_OR_RETURN(const double strength, LADLE_NUMBER(spec, strength, {}, kFactors));
  const Interval factors = {std::max(0.0, 1 - strength), 1 + strength};
  return InfallibleOp([factors](Rng& rng, Recipe& recipe) {
    for (const Primitive op : {kBrightness, kContrast, kColor}) {
      Apply(op, factors.Draw(rng), {.dialect = Dialect::kTensorFlow}, rng, recipe);
    }
  });
}

OpOrError MakeOp(const v1::TorchvisionColorJitter& spec) {
  struct Jitter {
    // The hue has no primitive, so this is empty for it.
    std::optional<Primitive> op;
    Interval amounts;
  };
  absl::InlinedVector<Jitter, 4> jitters;
  for (const auto& [field, values, op] : {std::tuple{"brightness", &spec.brightness(), kBrightness},
                                          {"contrast", &spec.contrast(), kContrast},
                                          {"saturation", &spec.saturation(), kColor}}) {
    if (values->empty()) continue;
    LADLE_ASSIGN_OR_RETURN(const Interval factors, ReadJitter(field, *values, 1, kFactors));
    jitters.push_back({op, factors});
  }
  if (!spec.hue().empty()) {
    LADLE_ASSIGN_OR_RETURN(const Interval turns, ReadJitter("hue", spec.hue(), 0, kHueTurns));
    jitters.push_back({std::nullopt, turns});
  }
  return InfallibleOp([jitters, pillow_hue = spec.pillow_hue()](Rng& rng, Recipe& recipe) {
    for (auto left = jitters; !left.empty();) {
      auto* const next = left.begin() + rng.Below(left.size());
      const double amount = next->amounts.Draw(rng);
      if (next->op) {
        Apply(*next->op, amount, Style(), rng, recipe);
      } else {
        TurnHue(amount, pillow_hue, recipe);
      }
      left.erase(next);
    }
  });
}

OpOrError MakeOp(const v1::RandomPhotometricDistort& spec) {
  LADLE_ASSIGN_OR_RETURN(const Interval brightness, ReadInterval("brightness", spec.brightness(),
                                                                 {0, 2}, {0.875, 1.125}, kFactors));
  LADLE_ASSIGN_OR_RETURN(const Interval contrast,
                         ReadInterval("contrast", spec.contrast(), {0, 2}, {0.5, 1.5}, kFactors));
  LADLE_ASSIGN_OR_RETURN(const Interval saturation, ReadInterval("saturation", spec.saturation(),
                                                                 {0, 2}, {0.5, 1.5}, kFactors));
  LADLE_ASSIGN_OR_RETURN(const Interval hue,
                         ReadInterval("hue", spec.hue(), {0, 2}, {-0.05, 0.05}, kHueTurns));
  LADLE_ASSIGN_OR_RETURN(const double chance, LADLE_NUMBER(spec, probability, 0.5, kProbability));
  return InfallibleOp([=, pillow_hue = spec.pillow_hue()](Rng& rng, Recipe& recipe) {
    const auto sometimes = [&](Primitive op, Interval factors) {
      if (rng.Chance(chance)) Apply(op, factors.Draw(rng), Style(), rng, recipe);
    };
    sometimes(kBrightness, brightness);
    const bool contrast_first = rng.Chance(0.5);
    if (contrast_first) sometimes(kContrast, contrast);
    sometimes(kColor, saturation);
    if (rng.Chance(chance)) TurnHue(hue.Draw(rng), pillow_hue, recipe);
    if (!contrast_first) sometimes(kContrast, contrast);
    if (rng.Chance(chance)) ShuffleChannels(rng, recipe);
  });
}

OpOrError MakeOp(const v1::CntkColor& spec) {
  const double brightness = spec.brightness_radius();
  LADLE_RETURN_IF_ERROR(CheckRange("brightness_radius", brightness, {0, 1}));
  const double contrast = spec.contrast_radius();
  LADLE_RETURN_IF_ERROR(CheckRange("contrast_radius", contrast, {0, 1}));
  const double saturation = spec.saturation_radius();
  LADLE_RETURN_IF_ERROR(CheckRange("saturation_radius", saturation, {0, 1}));
  return InfallibleOp([=](Rng& rng, Recipe& recipe) {
    const auto within = [&](double radius) {
      return static_cast<float>(rng.Uniform(-radius, radius));
    };
    if (brightness > 0 || contrast > 0) {
      recipe.Add(edit::GainAndLift{1 + within(contrast), within(brightness)});
    }
    if (saturation > 0) recipe.Add(edit::Hsv{0, 1 + within(saturation)});
  });
}

OpOrError MakeOp(const v1::PcaLighting& spec, OpContext& context) {
  LADLE_ASSIGN_OR_RETURN(const double deviation, LADLE_NUMBER(spec, std, {}, kFactors));
  LADLE_ASSIGN_OR_RETURN(const Asset* asset, context.UseAsset(spec.asset()));
  if (!asset->lighting) return Invalid("asset ", Quoted(spec.asset()), " has no EigVal");
  return InfallibleOp([deviation, lighting = *asset->lighting](Rng& rng, Recipe& recipe) {
    std::array<double, kChannels> sums = {};
    for (int axis = 0; axis < kChannels; ++axis) {
      const double along = rng.Normal() * deviation * lighting.eigenvalues[axis];
      for (int c = 0; c < kChannels; ++c)
        sums[c] += lighting.eigenvectors[c * kChannels + axis] * along;
    }
    edit::Shift shift = {};
    std::ranges::transform(sums, shift.amounts.begin(),
                           [](double sum) { return std::clamp(sum, -255.0, 255.0); });
    recipe.Add(shift);
  });
}

}  // namespace ladle
