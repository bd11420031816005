#include "core/ops/primitives.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/ops/boxes.h"
#include "core/render/tables.h"

namespace ladle {
namespace {

using enum Primitive;

struct Wording {
  std::string_view name;
  std::string_view argument = {};
};

// In the order of the enum.
constexpr std::array<Wording, 21> kWordings = {{{"Identity"},
                                                {"AutoContrast"},
                                                {"Equalize"},
                                                {"Invert"},
                                                {"Grayscale"},
                                                {"Posterize", "bits"},
                                                {"Solarize", "threshold"},
                                                {"SolarizeAdd", "addition"},
                                                {"Brightness", "factor"},
                                                {"Color", "factor"},
                                                {"Contrast", "factor"},
                                                {"Sharpness", "factor"},
                                                {"ShearX", "slope"},
                                                {"ShearY", "slope"},
                                                {"TranslateX", "pixels"},
                                                {"TranslateY", "pixels"},
                                                {"Rotate", "degrees"},
                                                {"Cutout"},
                                                {"Gaussian_Noise"},
                                                {"TranslateY_Only_BBoxes", "pixels"},
                                                {"GaussianBlur", "radius"}}};

// TensorFlow turns about the middle pixel's index, in float32.
Affine TensorFlowRotation(float degrees, Size image) {
  // Its rounding of the radians decides pixels that lie halfway between two others.
  constexpr double kRadiansPerDegree = std::numbers::pi / 180;
  const float radians = degrees * static_cast<float>(kRadiansPerDegree);
  const float cos = portable::CosDegrees(radians / kRadiansPerDegree);
  const float sin = portable::SinDegrees(radians / kRadiansPerDegree);
  const float last_x = image.width - 1;
  const float last_y = image.height - 1;
  return {cos, -sin, (last_x - (cos * last_x - sin * last_y)) / 2,
          sin, cos,  (last_y - (sin * last_x + cos * last_y)) / 2};
}

// Pillow turns about the middle of the area, with the sine and cosine rounded to 15 decimals.
PillowAffine PillowRotation(double degrees, Size image) {
  const double cos = std::nearbyint(portable::CosDegrees(degrees) * 1e15) / 1e15;
  const double sin = std::nearbyint(portable::SinDegrees(degrees) * 1e15) / 1e15;
  const double x = image.width / 2.0;
  const double y = image.height / 2.0;
  return {cos, -sin, sin * y - cos * x + x, sin, cos, -sin * x - cos * y + y};
}

template <typename Matrix>
Matrix ShearOrShift(Primitive primitive, double amount) {
  Matrix matrix;
  if (primitive == kShearX) matrix.xy = amount;
  if (primitive == kShearY) matrix.yx = amount;
  if (primitive == kTranslateX) matrix.x0 = amount;
  if (primitive == kTranslateY) matrix.y0 = amount;
  return matrix;
}

Edit Geometric(Primitive primitive, double amount, const Style& style, Size image) {
  if (style.dialect == Dialect::kTensorFlow) {
    return edit::Warp{primitive == kRotate ? TensorFlowRotation(amount, image)
                                           : ShearOrShift<Affine>(primitive, amount),
                      style.border};
  }
  return edit::PillowWarp{primitive == kRotate ? PillowRotation(amount, image)
                                               : ShearOrShift<PillowAffine>(primitive, amount),
                          style.filter, style.border.fill};
}

// Boxes go in random order, since those that overlap carry each other's pixels.
void SlideInsideBoxes(int up, const Style& style, Rng& rng, Recipe& recipe) {
  if (recipe.scene() == nullptr) return;
  std::vector<Rect> rects;
  for (const auto& [number, box] : recipe.scene()->objects()) {
    if (!rng.Chance(style.box_probability)) continue;
    const auto top = static_cast<int>(box.ymin);
    const auto left = static_cast<int>(box.xmin);
    const Size size = {static_cast<int>(box.ymax) + 1 - top, static_cast<int>(box.xmax) + 1 - left};
    rects.push_back(Clipped({top, left, size}, recipe.size()));
    std::swap(rects.back(), rects[rng.Below(rects.size())]);
  }
  for (const Rect rect : rects) recipe.Add(edit::Slide{rect, up, style.border.fill});
}

// Three box filters on each axis, whose variances add up to the Gaussian's (Gwosdek et al., 2011).
// The radius is in float32, since its last bit decides how Pillow's weights are rounded.
void BlurLikePillow(float sigma, Recipe& recipe) {
  constexpr int kPasses = 3;
  const float variance = sigma * sigma / kPasses;
  const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
  const auto whole = static_cast<float>(std::floor((length - 1.0) / 2));
  const float fraction = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                         (6 * (variance - (whole + 1) * (whole + 1)));
  for (int pass = 0; pass < 2 * kPasses; ++pass) {
    recipe.Add(edit::BoxBlur{whole + fraction, /*vertical=*/pass >= kPasses});
  }
}

void AddEdit(Primitive primitive, double argument, const Style& style, Rng& rng, Recipe& recipe) {
  const auto factor = static_cast<float>(argument);
  const auto whole = static_cast<int>(argument);
  switch (primitive) {
    case kIdentity:
      return;
    case kAutoContrast:
      return recipe.Add(edit::AutoContrast{style.dialect});
    case kEqualize:
      return recipe.Add(edit::Equalize{});
    case kInvert:
      return recipe.Add(edit::MapValues{InvertTable()});
    case kGrayscale:
      return recipe.Add(edit::Color{0, style.dialect});
    case kPosterize:
      return recipe.Add(edit::MapValues{PosterizeTable(whole)});
    case kSolarize:
      return recipe.Add(edit::MapValues{SolarizeTable(static_cast<int>(std::ceil(argument)))});
    case kSolarizeAdd:
      return recipe.Add(edit::MapValues{SolarizeAddTable(whole)});
    case kBrightness:
      return recipe.Add(edit::MapValues{BlendTable(0, factor)});
    case kColor:
      return recipe.Add(edit::Color{factor, style.dialect});
    case kContrast:
      return recipe.Add(edit::Contrast{factor, style.dialect});
    case kSharpness:
      return recipe.Add(edit::Sharpness{factor, style.dialect});
    case kShearX:
    case kShearY:
    case kTranslateX:
    case kTranslateY:
    case kRotate:
      if (argument != 0) recipe.Add(Geometric(primitive, argument, style, recipe.size()));
      return;
    case kCutout:
      if (whole > 0) {
        recipe.Add(
            edit::Paint{AroundAnyPixel({whole, whole}, recipe.size(), rng), style.border.fill});
      }
      return;
    case kBlur:
      if (argument > 0) recipe.Add(edit::GaussianBlur{3, argument});
      return;
    case kTranslateYOnlyBoxes:
      return SlideInsideBoxes(RoundToEven(argument), style, rng, recipe);
    case kPillowBlur:
      if (argument > 0) BlurLikePillow(factor, recipe);
      return;
  }
}

}  // namespace

std::string_view NameOf(Primitive primitive) { return kWordings[static_cast<int>(primitive)].name; }

void Apply(Primitive primitive, double argument, const Style& style, Rng& rng, Recipe& recipe) {
  AddEdit(primitive, argument, style, rng, recipe);
  if (Trace* trace = recipe.trace()) {
    const auto [name, unit] = kWordings[static_cast<int>(primitive)];
    std::string told = unit.empty() ? "" : absl::StrCat(unit, " ", argument);
    const std::vector<Edit>& edits = trace->open.edits;
    if (style.filter != Filter::kNearest && !edits.empty() &&
        std::holds_alternative<edit::PillowWarp>(edits.back())) {
      told = absl::StrCat(ToText(edits.back()), ", ", told);
    }
    trace->EndStep(name, told);
  }
}

}  // namespace ladle
