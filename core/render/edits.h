// The things that can be done to pixels, with every random choice already made.

#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include "core/kernels/blend.h"
#include "core/kernels/image.h"
#include "core/kernels/resize.h"
#include "core/kernels/table.h"
#include "core/kernels/warp.h"

namespace ladle {
namespace edit {

// Keeps a rectangle inside the image.
struct Crop {
  Rect rect;
};
// Keeps a rectangle that may reach outside the image.
struct PadAndCrop {
  Rect rect;
  Border border;
};
struct Resize {
  Size size;
  bool antialias;
  Filter filter = Filter::kLinear;
  // If `whole` is set, the image is resized to that, and only `size` pixels of it are drawn, from
  // (top, left). Ops leave these alone; a recipe sets them from the crops that follow.
  std::optional<Size> whole = {};
  int top = 0;
  int left = 0;
};
struct Mirror {};
struct UpsideDown {};
struct Warp {
  Affine affine;
  Border border;
};
struct PillowWarp {
  PillowAffine affine;
  Filter filter;
  Rgb fill;
};
// Shifts what a rectangle inside the image holds, and fills the gap.
struct Slide {
  Rect rect;
  int up;
  Rgb fill;
};
// Paints a rectangle inside the image.
struct Paint {
  Rect rect;
  Rgb colour;
};
struct MapValues {
  Table table;
};
// Adds to each channel.
struct Shift {
  std::array<float, kChannels> amounts;
};
// value * gain + mean_share * the image's mean value.
struct GainAndLift {
  float gain;
  float mean_share;
};
struct AutoContrast {
  Dialect dialect;
};
struct Equalize {};
struct Contrast {
  float factor;
  Dialect dialect;
};
struct Color {
  float factor;
  Dialect dialect;
};
struct Sharpness {
  float factor;
  Dialect dialect;
};
struct Hsv {
  float hue_turns;
  float saturation_factor;
};
// Turns the hue in Pillow's 8-bit HSV.
struct PillowHue {
  uint8_t steps;
};
struct GaussianBlur {
  int taps;
  double sigma;
};
// Along one axis.
struct BoxBlur {
  float radius;
  bool vertical;
};
// For custom ops. `draw` must fill the destination, which has `size`, from the source alone.
struct Draw {
  Size size;
  std::function<void(ImageView source, MutableImageView destination)> draw;
};

}  // namespace edit

using Edit = std::variant<edit::Crop, edit::PadAndCrop, edit::Resize, edit::Mirror,
                          edit::UpsideDown, edit::Warp, edit::PillowWarp, edit::Slide, edit::Paint,
                          edit::MapValues, edit::Shift, edit::GainAndLift, edit::AutoContrast,
                          edit::Equalize, edit::Contrast, edit::Color, edit::Sharpness, edit::Hsv,
                          edit::PillowHue, edit::GaussianBlur, edit::BoxBlur, edit::Draw>;

// Fills a rectangle of the finished tensor with `values`, one for each of its channels, or else
// with standard normal noise.
struct Erasure {
  Rect rect;
  uint64_t seed;
  std::optional<std::array<float, kChannels>> values = {};
};

// For people. Sizes are "height x width"; an edit with no arguments worth telling gives "".
std::string ToText(Size size);
std::string ToText(Rect rect);
std::string ToText(const Edit& edit);

}  // namespace ladle
