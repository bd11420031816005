// Soft Teacher's augmentation.

#include <array>
#include <cmath>
#include <numbers>

#include "core/base/portable_math.h"
#include "core/ops/boxes.h"
#include "core/ops/make_op.h"
#include "core/ops/primitives.h"

namespace ladle {
namespace {

using enum Primitive;

constexpr Style kStyle = {.border = {.fill = {125, 125, 125}}, .filter = Filter::kLinear};
constexpr double kMaxDegrees = 30;

void ChangeColours(Rng& rng, Recipe& recipe) {
  constexpr std::array kOps = {kIdentity, kAutoContrast, kEqualize,  kSolarize, kColor,
                               kContrast, kBrightness,   kSharpness, kPosterize};
  const Primitive op = kOps[rng.Below(kOps.size())];
  const double level = 1 + rng.Below(9);
  double argument = level * 1.8 / 10 + 0.1;
  if (op == kSolarize) argument = std::trunc(level * 256 / 10);
  if (op == kPosterize) argument = 4 - std::trunc(level * 4 / 10);
  Apply(op, argument, kStyle, rng, recipe);
}

// The original takes the angle's hyperbolic tangent, not its tangent.
double DrawSlope(Rng& rng) {
  const double radians = rng.Uniform(-kMaxDegrees, kMaxDegrees) * std::numbers::pi / 180;
  return 1 - 2 / (portable::Exp(2 * radians) + 1);
}

void Move(Rng& rng, Recipe& recipe) {
  const Size image = recipe.size();
  switch (rng.Below(4)) {
    case 0:
      return Apply(kTranslateX, image.width * rng.Uniform(-0.1, 0.1), kStyle, rng, recipe);
    case 1:
      return Apply(kTranslateY, image.height * rng.Uniform(-0.1, 0.1), kStyle, rng, recipe);
    case 2:
      return Apply(kRotate, rng.Uniform(-kMaxDegrees, kMaxDegrees), kStyle, rng, recipe);
    default:
      for (const Primitive op : {kShearX, kShearY}) Apply(op, DrawSlope(rng), kStyle, rng, recipe);
  }
}

void Erase(Rng& rng, Recipe& recipe) {
  const Size image = recipe.size();
  for (int left = 1 + rng.Below(4); left > 0; --left) {
    const double share = rng.Uniform(0, 0.2);
    const Size patch = {static_cast<int>(image.height * share),
                        static_cast<int>(image.width * share)};
    if (patch.pixels() == 0) continue;
    recipe.Add(edit::Paint{AnywhereButLast(patch, image, rng), kStyle.border.fill});
  }
  if (Trace* trace = recipe.trace()) trace->EndStep("Erase");
}

}  // namespace

OpOrError MakeOp(const v1::SoftTeacherAugment& spec) {
  if (!spec.strong()) return InfallibleOp(ChangeColours);
  return InfallibleOp([](Rng& rng, Recipe& recipe) {
    const bool moves_first = rng.Chance(0.5);
    if (moves_first) Move(rng, recipe);
    ChangeColours(rng, recipe);
    if (!moves_first) Move(rng, recipe);
    Erase(rng, recipe);
  });
}

}  // namespace ladle
