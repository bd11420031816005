// Ops on colour, blur and cutout that take their arguments from the config.

#include "core/ops/boxes.h"
#include "core/ops/make_op.h"
#include "core/ops/parameters.h"
#include "core/ops/primitives.h"

namespace ladle {
namespace {

using enum Primitive;

OpOrError Plain(Primitive primitive, const absl::StatusOr<double>& argument = 0) {
  LADLE_RETURN_IF_ERROR(argument.status());
  return InfallibleOp([primitive, value = *argument](Rng& rng, Recipe& recipe) {
    Apply(primitive, value, Style(), rng, recipe);
  });
}

OpOrError Enhance(Primitive primitive, const auto& spec) {
  return Plain(primitive, LADLE_NUMBER(spec, factor, {}, kFactors));
}

}  // namespace

OpOrError MakeOp(const v1::Equalize&) { return Plain(kEqualize); }
OpOrError MakeOp(const v1::Autocontrast&) { return Plain(kAutoContrast); }
OpOrError MakeOp(const v1::Invert&) { return Plain(kInvert); }
OpOrError MakeOp(const v1::Brightness& spec) { return Enhance(kBrightness, spec); }
OpOrError MakeOp(const v1::Contrast& spec) { return Enhance(kContrast, spec); }
OpOrError MakeOp(const v1::Color& spec) { return Enhance(kColor, spec); }
OpOrError MakeOp(const v1::Sharpness& spec) { return Enhance(kSharpness, spec); }

OpOrError MakeOp(const v1::Posterize& spec) {
  return Plain(kPosterize, LADLE_NUMBER(spec, bits, {}, {0, 8}));
}

OpOrError MakeOp(const v1::Solarize& spec) {
  return Plain(kSolarize, LADLE_NUMBER(spec, threshold, 128, {0, 256}));
}

OpOrError MakeOp(const v1::RandomGrayscale& spec) {
  LADLE_ASSIGN_OR_RETURN(const double chance, LADLE_NUMBER(spec, probability, 0.1, kProbability));
  return InfallibleOp([chance](Rng& rng, Recipe& recipe) {
    if (rng.Chance(chance)) Apply(kGrayscale, 0, Style(), rng, recipe);
  });
}

OpOrError MakeOp(const v1::GaussianBlur& spec) {
  const int taps = spec.kernel_size();
  if (taps == 0) return Invalid("kernel_size is required");
  LADLE_RETURN_IF_ERROR(CheckRange("kernel_size", taps, {1, 255}));
  if (taps % 2 == 0) return Invalid("kernel_size is ", taps, "; it must be odd");
  LADLE_ASSIGN_OR_RETURN(const Interval sigma, ReadInterval("sigma", spec.sigma(), {0, 1, 2},
                                                            {0.1, 2}, Range::Above(0, 1e6)));
  return InfallibleOp(
      [=](Rng& rng, Recipe& recipe) { recipe.Add(edit::GaussianBlur{taps, sigma.Draw(rng)}); });
}

OpOrError MakeOp(const v1::PillowGaussianBlur& spec) {
  LADLE_ASSIGN_OR_RETURN(const Interval radius,
                         ReadInterval("radius", spec.radius(), {0, 1, 2}, {0.1, 2}, {0, 64}));
  return InfallibleOp([radius](Rng& rng, Recipe& recipe) {
    Apply(kPillowBlur, radius.Draw(rng), Style(), rng, recipe);
  });
}

OpOrError MakeOp(const v1::Cutout& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size box, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Rgb colour, ReadFill(spec.fill(), 128));
  Op op = InfallibleOp([=](Rng& rng, Recipe& recipe) {
    recipe.Add(edit::Paint{AroundAnyPixel(box, recipe.size(), rng), colour});
  });
  op.output_size = [box](StaticSize input) -> absl::StatusOr<StaticSize> {
    if (!input || !AlwaysCovers(box, *input)) return input;
    return Invalid("a ", ToText(box), " box always covers the whole ", ToText(*input),
                   " image; choose a smaller size");
  };
  return op;
}

}  // namespace ladle
