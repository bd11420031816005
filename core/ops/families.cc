#include "core/ops/families.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/choices.h"
#include "core/ops/boxes.h"
#include "core/ops/parameters.h"

namespace ladle {
namespace {

using enum Primitive;

// From the search on 331-pixel images, in which a translation reached 150 pixels.
constexpr double kTranslateShare = 150.0 / 331;

int ExtentAlong(Primitive op, Size image) { return op == kTranslateX ? image.width : image.height; }

std::function<Style(Primitive)> Always(Style style) {
  return [style](Primitive) { return style; };
}

// These are the mappings that Model Garden's policies were searched with, even where a higher level
// makes an op weaker.
double ModelGardenArgument(ModelGardenConstants constants, Primitive op, double level, Rng& rng) {
  const double strength = level / kNominalLevel;
  switch (op) {
    case kPosterize:
      return std::clamp(std::trunc(strength * 4), 1.0, 8.0);
    case kSolarize:
      return std::trunc(strength * 256);
    case kSolarizeAdd:
      return std::trunc(strength * 110);
    case kShearX:
    case kShearY:
      return rng.Sign() * strength * 0.3;
    case kTranslateX:
    case kTranslateY:
      return rng.Sign() * strength * constants.translate;
    case kTranslateYOnlyBoxes:
      return rng.Sign() * strength * 120;
    case kRotate:
      return rng.Sign() * strength * 30;
    case kCutout:
      return 2 * std::trunc(strength * constants.cutout);
    case kBlur:
      return rng.Uniform(strength, strength * constants.translate);
    default:
      return strength * 1.8 + 0.1;
  }
}

double PillowArgument(Primitive op, double level, Size image, Rng& rng) {
  constexpr std::array<int, 11> kPosterizeBits = {8, 8, 7, 7, 6, 6, 6, 5, 5, 4, 4};
  // As numpy.linspace(0, last, 11) has it.
  const auto up_to = [level](double last) {
    return level == kNominalLevel ? last : level * (last / kNominalLevel);
  };
  switch (op) {
    case kPosterize:
      return kPosterizeBits[static_cast<int>(level)];
    case kSolarize:
      return 256 - up_to(256);
    case kShearX:
    case kShearY:
      return rng.Sign() * up_to(0.3);
    case kTranslateX:
    case kTranslateY:
      return rng.Sign() * up_to(kTranslateShare) * ExtentAlong(op, image);
    case kRotate:
      return up_to(30);
    default:
      return 1 + rng.Sign() * up_to(0.9);
  }
}

// torch.linspace: float32, one rounding, and counted from the nearer end.
double TorchLinspace(float first, float last, int bins, int bin) {
  const double step = (last - first) / static_cast<float>(bins - 1);
  return static_cast<float>(bin < bins / 2 ? first + step * bin : last - step * (bins - 1 - bin));
}

double TorchvisionArgument(TorchvisionRanges ranges, Primitive op, int bin, Size image, Rng& rng) {
  const auto [wide, bins, v1] = ranges;
  const auto signed_up_to = [&](double last) {
    return rng.Sign() * TorchLinspace(0, last, bins, bin);
  };
  switch (op) {
    case kPosterize:
      return RoundToEven(8 - bin / static_cast<float>((bins - 1) / (wide ? 6.0 : 4.0)));
    case kSolarize:
      return v1 ? TorchLinspace(255, 0, bins, bin) : 255 * TorchLinspace(1, 0, bins, bin);
    case kShearX:
    case kShearY:
      return signed_up_to(wide ? 0.99 : 0.3);
    case kTranslateX:
    case kTranslateY:
      return std::trunc(signed_up_to(wide ? 32 : kTranslateShare * ExtentAlong(op, image)));
    case kRotate:
      return signed_up_to(wide ? 135 : 30);
    default:
      return 1 + signed_up_to(wide ? 0.99 : 0.9);
  }
}

double FixmatchArgument(Primitive op, double level, Size image, Rng&) {
  const auto between = [level](double low, double high) {
    return low + (high - low) * (level / kNominalLevel);
  };
  switch (op) {
    case kPosterize:
      return std::trunc(between(4, 8));
    case kSolarize:
      return between(0, 256);
    case kShearX:
    case kShearY:
      return between(-0.3, 0.3);
    case kTranslateX:
    case kTranslateY:
      return between(-0.3, 0.3) * ExtentAlong(op, image);
    case kRotate:
      return between(-30, 30);
    default:
      return between(0.05, 0.95);
  }
}

std::vector<Primitive> TorchvisionOps() {
  return {kIdentity, kShearX,   kShearY,    kTranslateX, kTranslateY, kRotate,       kBrightness,
          kColor,    kContrast, kSharpness, kPosterize,  kSolarize,   kAutoContrast, kEqualize};
}

}  // namespace

absl::StatusOr<Primitive> Family::Find(std::string_view name) const {
  std::vector<std::string> names;
  for (const Primitive op : ops) {
    // Model Garden has box-aware twins of its ops; here every op is.
    if (SameName(name, NameOf(op)) || SameName(name, absl::StrCat(NameOf(op), "_BBox"))) return op;
    names.emplace_back(NameOf(op));
  }
  return Invalid(UnknownName("op", name, names));
}

absl::Status Family::CheckLevel(std::string_view field, double level) const {
  LADLE_RETURN_IF_ERROR(CheckRange(field, level, levels));
  if (!whole_levels || level == std::floor(level)) return absl::OkStatus();
  return Invalid(field, " is ", level, "; it must be a whole number from 0 to ", levels.high);
}

absl::Status Family::CheckFits(Primitive op, double level, StaticSize image) const {
  if (!image) return absl::OkStatus();
  Rng unused(0);
  const int pixels = static_cast<int>(std::abs(argument(op, level, *image, unused)));
  if (op == kCutout && AlwaysCovers({pixels, pixels}, *image)) {
    return Invalid("Cutout's ", pixels, "x", pixels, " box always covers the whole ",
                   ToText(*image), " image; lower cutout_const");
  }
  // Published recipes do now and then push a whole image out, but only just.
  const Style chosen = style(op);
  if ((op == kTranslateX || op == kTranslateY) && chosen.dialect == Dialect::kTensorFlow &&
      chosen.border.mode == Border::kConstant && pixels >= 2 * ExtentAlong(op, *image)) {
    return Invalid(NameOf(op), " by ", pixels, " pixels leaves nothing of a ", ToText(*image),
                   " image; lower translate_const");
  }
  return absl::OkStatus();
}

absl::StatusOr<Family> ModelGardenFamily(ModelGardenConstants constants, Border border) {
  if (border.mode != Border::kConstant && border.mode != Border::kSymmetric) {
    return Invalid("border_mode must be constant or symmetric");
  }
  return Family{
      .ops = {kAutoContrast, kEqualize, kInvert, kRotate, kPosterize, kSolarize, kColor, kContrast,
              kBrightness, kSharpness, kShearX, kShearY, kTranslateX, kTranslateY, kCutout,
              kSolarizeAdd, kGrayscale, kBlur, kTranslateYOnlyBoxes},
      .levels = {0, 100},
      .argument = [constants](Primitive op, double level, Size,
                              Rng& rng) { return ModelGardenArgument(constants, op, level, rng); },
      .style = Always({Dialect::kTensorFlow, border})};
}

Family PillowFamily(Rgb fill) {
  const auto style = [fill](Primitive op) {
    return Style{.border = {.fill = op == kRotate ? Rgb{kMidGray, kMidGray, kMidGray} : fill},
                 .filter = op == kShearX || op == kShearY ? Filter::kCubic : Filter::kNearest};
  };
  return {.ops = {kShearX, kShearY, kTranslateX, kTranslateY, kRotate, kColor, kPosterize,
                  kSolarize, kContrast, kSharpness, kBrightness, kAutoContrast, kEqualize, kInvert},
          .levels = {0, kNominalLevel},
          .whole_levels = true,
          .argument = PillowArgument,
          .style = style};
}

Family TorchvisionFamily(TorchvisionRanges ranges, Filter filter, Rgb fill) {
  return {.ops = TorchvisionOps(),
          .levels = {0, ranges.bins - 1.0},
          .whole_levels = true,
          .argument = std::bind_front(TorchvisionArgument, ranges),
          .style = Always({.border = {.fill = fill}, .filter = filter})};
}

Family FixmatchFamily(Rgb fill) {
  return {.ops = TorchvisionOps(),
          .levels = {0, kNominalLevel},
          .argument = FixmatchArgument,
          .style = Always({.border = {.fill = fill}})};
}

}  // namespace ladle
