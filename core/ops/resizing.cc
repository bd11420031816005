// Ops that resample.

#include <algorithm>
#include <cmath>

#include "core/ops/boxes.h"
#include "core/ops/make_op.h"
#include "core/ops/parameters.h"
#include "core/ops/resizer.h"

namespace ladle {
namespace {

constexpr int kCropAttempts = 10;

Rect AreaUniformBox(Interval scale, Interval ratio, Size image, Rng& rng) {
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const double area = image.pixels() * scale.Draw(rng);
    const double shape = rng.LogUniform(ratio.low, ratio.high);
    const Size box = {RoundToEven(std::sqrt(area / shape)), RoundToEven(std::sqrt(area * shape))};
    if (Fits(box, image)) return Anywhere(box, image, rng);
  }
  return Centered({std::clamp(RoundToEven(image.width / ratio.low), 1, image.height),
                   std::clamp(RoundToEven(image.height * ratio.high), 1, image.width)},
                  image);
}

// One attempt of TensorFlow's sample_distorted_bounding_box.
std::optional<Rect> TryHeightUniformBox(Interval scale, double shape, Size image, Rng& rng) {
  const double least_area = scale.low * image.pixels();
  const double most_area = scale.high * image.pixels();
  const auto with_height = [shape](int height) {
    return Size{height, RoundToEven(height * shape)};
  };

  int highest = RoundToEven(std::sqrt(most_area / shape));
  if (with_height(highest).width > image.width) {
    highest = static_cast<int>((image.width + 0.5 - 1e-7) / shape);
    if (with_height(highest).width > image.width) --highest;
  }
  highest = std::min(highest, image.height);
  const int lowest = std::min(RoundToEven(std::sqrt(least_area / shape)), highest);
  Size box = with_height(lowest + rng.Below(highest - lowest + 1));
  if (box.pixels() < least_area) box = with_height(box.height + 1);
  if (box.pixels() > most_area) box = with_height(box.height - 1);
  if (box.pixels() < least_area || box.pixels() > most_area || !Fits(box, image)) return {};
  return AnywhereButLast(box, image, rng);
}

Rect HeightUniformBox(Interval scale, Interval ratio, Size image, Rng& rng) {
  std::optional<Rect> box;
  for (int attempt = 0; attempt < kCropAttempts && !box; ++attempt) {
    box = TryHeightUniformBox(scale, ratio.Draw(rng), image, rng);
  }
  return box && box->size != image ? *box : CenterSquare(0.875F, image);
}

// The image's shape at the least size that covers `frame`, or the greatest that fits inside it.
Size ScaledToFrame(Size image, Size frame, bool cover) {
  const bool narrower = int64_t{image.width} * frame.height < int64_t{image.height} * frame.width;
  if (narrower == cover) {
    return {AsSide(std::round(1.0 * image.height * frame.width / image.width)), frame.width};
  }
  return {frame.height, AsSide(std::round(1.0 * image.width * frame.height / image.height))};
}

// In float32, whose rounding decides the last pixel in Model Garden.
Size Jittered(Size image, Size frame, float factor, bool keep_aspect_ratio) {
  const auto scaled = [](Size size, float scale) {
    return Size{std::max(1, RoundToEven(size.height * scale)),
                std::max(1, RoundToEven(size.width * scale))};
  };
  const Size target = scaled(frame, factor);
  if (!keep_aspect_ratio) return target;
  return scaled(image, std::min(static_cast<float>(target.height) / image.height,
                                static_cast<float>(target.width) / image.width));
}

// As timm rounds it.
Size KeepingRatio(Size image, Size frame, bool cover) {
  const auto [least, most] =
      std::minmax({1.0 * image.height / frame.height, 1.0 * image.width / frame.width});
  const double ratio = cover ? least : most;
  return {AsSide(RoundToEven(image.height / ratio)), AsSide(RoundToEven(image.width / ratio))};
}

// For a result whose size depends on the image's.
absl::StatusOr<std::function<Size(Size)>> ReadSizeRule(const v1::Resize& spec) {
  if (!spec.has_shorter_side() && !spec.has_max_size()) {
    LADLE_ASSIGN_OR_RETURN(const Size frame, ReadSize(spec.size()));
    return [frame, cover = spec.fit() == v1::Resize::FIT_COVER](Size image) {
      return KeepingRatio(image, frame, cover);
    };
  }
  if (!spec.size().empty()) {
    return Invalid("give either size or ", spec.has_shorter_side() ? "shorter_side" : "max_size");
  }
  if (spec.fit() != v1::Resize::FIT_STRETCH) return Invalid("fit goes with size");
  LADLE_ASSIGN_OR_RETURN(const int side, LADLE_NUMBER(spec, shorter_side, 1, {1, kMaxOutputSide}));
  LADLE_ASSIGN_OR_RETURN(const int limit,
                         LADLE_NUMBER(spec, max_size, side, {1.0 * side, kMaxOutputSide}));
  return [=, has_side = spec.has_shorter_side(), has_limit = spec.has_max_size()](Size image) {
    if (has_side) return WithShorterSide(image, side, has_limit ? limit : kNoLongestSide);
    return Rescaled(image, std::max(image.height, image.width), limit);
  };
}

}  // namespace

OpOrError MakeOp(const v1::Resize& spec) {
  const Resizer resize(spec);
  if (!spec.has_shorter_side() && !spec.has_max_size() && spec.fit() == v1::Resize::FIT_STRETCH) {
    LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
    return WithOutputSize(
        InfallibleOp([=](Rng& rng, Recipe& recipe) { resize(size, rng, recipe); }), size);
  }
  LADLE_ASSIGN_OR_RETURN(const std::function<Size(Size)> size_of, ReadSizeRule(spec));
  return WithOutputSize(
      InfallibleOp([=](Rng& rng, Recipe& recipe) { resize(size_of(recipe.size()), rng, recipe); }),
      size_of);
}

OpOrError MakeOp(const v1::RandomResizedCrop& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Interval scale,
                         ReadInterval("scale", spec.scale(), {0, 2}, {0.08, 1}, {0, 1e6}));
  LADLE_RETURN_IF_ERROR(CheckRange("the greater scale", scale.high, Range::Above(0)));
  LADLE_ASSIGN_OR_RETURN(const Interval ratio, ReadInterval("ratio", spec.ratio(), {0, 2},
                                                            {3.0 / 4, 4.0 / 3}, {1e-4, 1e4}));
  const auto box = spec.variant() == spec.VARIANT_MODEL_GARDEN ? HeightUniformBox : AreaUniformBox;
  return WithOutputSize(InfallibleOp([=, resize = Resizer(spec)](Rng& rng, Recipe& recipe) {
                          recipe.Add(edit::Crop{box(scale, ratio, recipe.size(), rng)});
                          resize(size, rng, recipe);
                        }),
                        size);
}

OpOrError MakeOp(const v1::ResizeAndCrop& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Interval scale, ReadInterval("scale", spec.scale(), {0, 1, 2},
                                                            {1, 1}, Range::Above(0, 16)));
  LADLE_RETURN_IF_ERROR(CheckRange("the longer side times the greater scale",
                                   std::max(size.height, size.width) * scale.high,
                                   {0, kMaxOutputSide}));
  LADLE_ASSIGN_OR_RETURN(const Border border, ReadNeutralBorder(spec.fill()));
  const bool keep_aspect_ratio = !spec.has_keep_aspect_ratio() || spec.keep_aspect_ratio();
  const auto choose = [=, resize = Resizer(spec)](Rng& rng, Recipe& recipe) {
    const Size scaled = Jittered(recipe.size(), size, scale.Draw(rng), keep_aspect_ratio);
    resize(scaled, rng, recipe);
    // As in Model Garden, the last possible place is never drawn.
    const int top = rng.Below(std::max(scaled.height - size.height, 1));
    const int left = rng.Below(std::max(scaled.width - size.width, 1));
    recipe.Add(edit::PadAndCrop{{top, left, size}, border});
  };
  return WithOutputSize(InfallibleOp(choose), size);
}

OpOrError MakeOp(const v1::CntkScale& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const int pad_value, LADLE_NUMBER(spec, pad_value, -1, {-1, 255}));
  Border border = {pad_value < 0 ? Border::kEdge : Border::kConstant};
  border.fill.fill(pad_value);
  const Resizer resize(spec.interpolation(), /*antialias=*/false);
  const auto choose = [=, mode = spec.scale_mode()](Rng& rng, Recipe& recipe) {
    if (mode == v1::CntkScale::SCALE_MODE_FILL) return resize(size, rng, recipe);
    resize(ScaledToFrame(recipe.size(), size, mode == v1::CntkScale::SCALE_MODE_CROP), rng, recipe);
    recipe.Add(edit::PadAndCrop{Centered(size, recipe.size()), border});
  };
  return WithOutputSize(InfallibleOp(choose), size);
}

}  // namespace ladle
