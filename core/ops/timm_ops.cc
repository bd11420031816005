#include "core/ops/timm_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "core/base/choices.h"

namespace ladle {
namespace {

using enum Primitive;
using enum TimmOp::Mapping;

constexpr auto kOps = std::to_array<TimmOp>({
    {"AutoContrast", kAutoContrast},
    {"Equalize", kEqualize},
    {"Invert", kInvert},
    {"Rotate", kRotate},
    {"Posterize", kPosterize},
    {"PosterizeIncreasing", kPosterize, kIncreasing},
    {"PosterizeOriginal", kPosterize, kOriginal},
    {"Solarize", kSolarize},
    {"SolarizeIncreasing", kSolarize, kIncreasing},
    {"SolarizeAdd", kSolarizeAdd},
    {"Color", kColor},
    {"ColorIncreasing", kColor, kIncreasing},
    {"Contrast", kContrast},
    {"ContrastIncreasing", kContrast, kIncreasing},
    {"Brightness", kBrightness},
    {"BrightnessIncreasing", kBrightness, kIncreasing},
    {"Sharpness", kSharpness},
    {"SharpnessIncreasing", kSharpness, kIncreasing},
    {"ShearX", kShearX},
    {"ShearY", kShearY},
    {"TranslateX", kTranslateX},
    {"TranslateY", kTranslateY},
    {"TranslateXRel", kTranslateX, kRelative},
    {"TranslateYRel", kTranslateY, kRelative},
    {"Desaturate", kColor, kDesaturate},
    {"GaussianBlur", kPillowBlur},
    {"GaussianBlurRand", kPillowBlur, kRandom},
});

// `strength` is 1 at the nominal level.
double Argument(const TimmSettings& settings, const TimmOp& op, double strength, Size image,
                Rng& rng) {
  switch (op.primitive) {
    case kPosterize: {
      const double bits = std::trunc(strength * 4);
      if (op.mapping == kIncreasing) return std::max(4 - bits, 0.0);
      return std::min(op.mapping == kOriginal ? bits + 4 : bits, 8.0);
    }
    case kSolarize: {
      const double threshold = std::min(std::trunc(strength * 256), 256.0);
      return op.mapping == kIncreasing ? 256 - threshold : threshold;
    }
    case kSolarizeAdd:
      return std::min(std::trunc(strength * 110), 128.0);
    case kRotate:
      return rng.Sign() * strength * 30;
    case kShearX:
    case kShearY:
      return rng.Sign() * strength * 0.3;
    case kTranslateX:
    case kTranslateY:
      if (op.mapping != kRelative) return rng.Sign() * strength * settings.translate_pixels;
      return rng.Sign() * strength * settings.translate_share *
             (op.primitive == kTranslateX ? image.width : image.height);
    case kPillowBlur:
      if (op.mapping == kRandom) return rng.Uniform(0.1, 2 * std::min(strength, 1.0));
      return std::min(0.1 + 1.9 * strength, 2.0);
    default:
      if (op.mapping == kIncreasing) return std::max(0.1, 1 + rng.Sign() * strength * 0.9);
      if (op.mapping == kDesaturate) return std::max(0.0, 1 - (0.5 + 0.5 * strength));
      return strength * 1.8 + 0.1;
  }
}

}  // namespace

absl::StatusOr<TimmOp> FindTimmOp(std::string_view name) {
  std::vector<std::string> names;
  for (const TimmOp& op : kOps) {
    if (SameName(name, op.name)) return op;
    names.emplace_back(op.name);
  }
  return Invalid(UnknownName("op", name, names));
}

void TimmSettings::Apply(const TimmOp& op, double level, Rng& rng, Recipe& recipe) const {
  if (level_std > kMaxLevelStd) {
    level = rng.Uniform(0, level);
  } else if (level_std > 0) {
    level += level_std * rng.Normal();
  }
  const double strength = std::clamp(level, 0.0, max_level) / kNominalLevel;
  const Style style = {.border = border, .filter = filters[rng.Below(filters.size())]};
  ladle::Apply(op.primitive, Argument(*this, op, strength, recipe.size(), rng), style, rng, recipe);
}

}  // namespace ladle
