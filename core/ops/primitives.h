// The ops that policies are made of. Each takes one number, in its natural unit; the families in
// families.h differ in how they get that number from a level, and in their style.

#pragma once

#include <string_view>

#include "core/base/random.h"
#include "core/render/recipe.h"

namespace ladle {

enum class Primitive {
  kIdentity,
  kAutoContrast,
  kEqualize,
  kInvert,
  kGrayscale,
  kPosterize,    // Bits kept.
  kSolarize,     // Threshold.
  kSolarizeAdd,  // Addition.
  kBrightness,   // Factor, as are the next three.
  kColor,
  kContrast,
  kSharpness,
  kShearX,  // Slope.
  kShearY,
  kTranslateX,  // Pixels.
  kTranslateY,
  kRotate,               // Degrees, anticlockwise.
  kCutout,               // Side.
  kBlur,                 // Sigma of a 3x3 Gaussian.
  kTranslateYOnlyBoxes,  // Pixels.
  kPillowBlur,           // Sigma, which Pillow calls the radius.
};

// As Model Garden writes it.
std::string_view NameOf(Primitive primitive);

// Whose rounding and sampling to follow, and what lies outside the image.
struct Style {
  Dialect dialect = Dialect::kPillow;
  Border border = {};
  // Only Pillow's geometry interpolates.
  Filter filter = Filter::kNearest;
  // For ops that act inside boxes: the chance of each box.
  double box_probability = 1;
};

// Adds the edit, as one step of the recipe's trace.
void Apply(Primitive primitive, double argument, const Style& style, Rng& rng, Recipe& recipe);

}  // namespace ladle
