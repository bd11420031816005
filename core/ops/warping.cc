// Ops that turn, shear and zoom by random amounts.

#include "absl/strings/str_format.h"
#include "core/base/portable_math.h"
#include "core/ops/boxes.h"
#include "core/ops/make_op.h"
#include "core/ops/parameters.h"
#include "core/ops/primitives.h"

namespace ladle {
namespace {

constexpr Range kTurns = {-3600, 3600};
constexpr Range kShears = {-89, 89};

// What random_affine drew. The angles are in degrees, and the shifts in pixels.
struct Motion {
  double turn;
  int shift_x;
  int shift_y;
  double zoom;
  double shear_x;
  double shear_y;
};

// The image is sheared along x and then y, turned and zoomed, all about its centre, and then
// shifted. A warp takes the way back.
PillowAffine WayBack(const Motion& motion, Size image) {
  using portable::CosDegrees;
  using portable::SinDegrees;
  const double slope = SinDegrees(motion.shear_x) / CosDegrees(motion.shear_x);
  const double cos = CosDegrees(motion.turn - motion.shear_y) / CosDegrees(motion.shear_y);
  const double sin = SinDegrees(motion.turn - motion.shear_y) / CosDegrees(motion.shear_y);
  PillowAffine back = {.xx = (CosDegrees(motion.turn) - sin * slope) / motion.zoom,
                       .xy = (SinDegrees(motion.turn) + cos * slope) / motion.zoom,
                       .yx = -sin / motion.zoom,
                       .yy = cos / motion.zoom};
  const double x = image.width / 2.0;
  const double y = image.height / 2.0;
  back.x0 = x - (back.xx * (x + motion.shift_x) + back.xy * (y + motion.shift_y));
  back.y0 = y - (back.yx * (x + motion.shift_x) + back.yy * (y + motion.shift_y));
  return back;
}

absl::StatusOr<Interval> ReadAngles(std::string_view field, const DoubleList& values,
                                    Range allowed) {
  if (values.empty()) return Interval{0, 0};
  return ReadJitter(field, values, 0, allowed);
}

template <typename Spec>
absl::StatusOr<Style> ReadStyle(const Spec& spec) {
  Style style;
  LADLE_ASSIGN_OR_RETURN(style.border.fill, ReadFill(spec.fill(), 0));
  LADLE_ASSIGN_OR_RETURN(style.filter, ReadWarpFilter(spec.interpolation()));
  return style;
}

}  // namespace

OpOrError MakeOp(const v1::RandomRotation& spec) {
  LADLE_ASSIGN_OR_RETURN(const Interval degrees, ReadJitter("degrees", spec.degrees(), 0, kTurns));
  LADLE_ASSIGN_OR_RETURN(const Style style, ReadStyle(spec));
  return InfallibleOp([=](Rng& rng, Recipe& recipe) {
    Apply(Primitive::kRotate, degrees.Draw(rng), style, rng, recipe);
  });
}

OpOrError MakeOp(const v1::RandomAffine& spec) {
  LADLE_ASSIGN_OR_RETURN(const Interval turn, ReadAngles("degrees", spec.degrees(), kTurns));
  LADLE_RETURN_IF_ERROR(CheckList("translate", spec.translate(), {0, 2}, {0, 1}));
  const double reach_x = spec.translate().empty() ? 0 : spec.translate(0);
  const double reach_y = spec.translate().empty() ? 0 : spec.translate(1);
  LADLE_ASSIGN_OR_RETURN(const Interval zoom,
                         ReadInterval("scale", spec.scale(), {0, 2}, {1, 1}, {1e-3, 1e3}));
  LADLE_ASSIGN_OR_RETURN(const Interval shear_x, ReadAngles("shear_x", spec.shear_x(), kShears));
  LADLE_ASSIGN_OR_RETURN(const Interval shear_y, ReadAngles("shear_y", spec.shear_y(), kShears));
  LADLE_ASSIGN_OR_RETURN(const Style style, ReadStyle(spec));
  return InfallibleOp([=](Rng& rng, Recipe& recipe) {
    const Size image = recipe.size();
    const auto shift = [&rng](double reach) { return RoundToEven(rng.Uniform(-reach, reach)); };
    const Motion motion = {turn.Draw(rng),
                           shift(reach_x * image.width),
                           shift(reach_y * image.height),
                           zoom.Draw(rng),
                           shear_x.Draw(rng),
                           shear_y.Draw(rng)};
    recipe.Add(edit::PillowWarp{WayBack(motion, image), style.filter, style.border.fill});
    if (Trace* trace = recipe.trace()) {
      trace->EndStep("random_affine",
                     absl::StrFormat("degrees %g; shift %d, %d; scale %g; shear %g, %g",
                                     motion.turn, motion.shift_x, motion.shift_y, motion.zoom,
                                     motion.shear_x, motion.shear_y));
    }
  });
}

}  // namespace ladle
