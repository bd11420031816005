#include "core/transforms/geometry.h"

#include <algorithm>
#include <cmath>

#include "core/base/status.h"
#include "core/transforms/parameters.h"

namespace ladle {
namespace {

// To nearest, ties to even, as Python's round().
int Round(double value) { return static_cast<int>(std::nearbyint(std::min(value, 1e9))); }

Rect Centered(Size box, Size image) {
  return {(image.height - box.height) / 2, (image.width - box.width) / 2, box};
}

Rect Anywhere(Size box, Size image, Rng& rng) {
  const int top = rng.Below(image.height - box.height + 1);
  return {top, rng.Below(image.width - box.width + 1), box};
}

bool Fits(Size box, Size image) { return Rect{0, 0, box}.Inside(image); }

absl::Status CheckFits(Size box, Size image) {
  if (Fits(box, image)) return absl::OkStatus();
  return Invalid("cannot crop ", ToText(box), " from ", ToText(image), "; resize or pad first");
}

class ResizeOp : public Op {
 public:
  explicit ResizeOp(edit::Resize resize) : resize_(resize) {}

  absl::StatusOr<StaticSize> OutputSize(StaticSize) const override { return resize_.size; }

  absl::Status Choose(Rng&, Recipe& recipe) const override {
    recipe.Add(resize_);
    return absl::OkStatus();
  }

 private:
  edit::Resize resize_;
};

class RandomResizedCropOp : public ResizeOp {
 public:
  RandomResizedCropOp(edit::Resize resize, Interval scale, Interval ratio)
      : ResizeOp(resize), scale_(scale), ratio_(ratio) {}

  absl::Status Choose(Rng& rng, Recipe& recipe) const override {
    recipe.Add(edit::Crop{ChooseBox(rng, recipe.size())});
    return ResizeOp::Choose(rng, recipe);
  }

 private:
  static constexpr int kAttempts = 10;

  Rect ChooseBox(Rng& rng, Size image) const {
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      const double area = image.pixels() * rng.Uniform(scale_.low, scale_.high);
      const double ratio = rng.LogUniform(ratio_.low, ratio_.high);
      const Size box = {Round(std::sqrt(area / ratio)), Round(std::sqrt(area * ratio))};
      if (box.pixels() > 0 && Fits(box, image)) return Anywhere(box, image, rng);
    }
    // The largest box of an allowed shape.
    return Centered({std::clamp(Round(image.width / ratio_.low), 1, image.height),
                     std::clamp(Round(image.height * ratio_.high), 1, image.width)},
                    image);
  }

  Interval scale_;
  Interval ratio_;
};

class CenterSquareOp : public Op {
 public:
  explicit CenterSquareOp(float fraction) : fraction_(fraction) {}

  absl::StatusOr<StaticSize> OutputSize(StaticSize input) const override {
    return input ? StaticSize(Box(*input).size) : std::nullopt;
  }

  absl::Status Choose(Rng&, Recipe& recipe) const override {
    recipe.Add(edit::Crop{Box(recipe.size())});
    return absl::OkStatus();
  }

 private:
  // As in Model Garden, the offsets come from the side before it is truncated.
  Rect Box(Size image) const {
    const float side = std::max(1.0F, fraction_ * std::min(image.height, image.width));
    return {static_cast<int>((image.height - side) / 2), static_cast<int>((image.width - side) / 2),
            Size{static_cast<int>(side), static_cast<int>(side)}};
  }

  float fraction_;
};

class CenterCropOp : public Op {
 public:
  explicit CenterCropOp(Size size) : size_(size) {}

  absl::StatusOr<StaticSize> OutputSize(StaticSize input) const override {
    if (input) LADLE_RETURN_IF_ERROR(CheckFits(size_, *input));
    return size_;
  }

  absl::Status Choose(Rng&, Recipe& recipe) const override {
    const Size image = recipe.size();
    LADLE_RETURN_IF_ERROR(CheckFits(size_, image));
    // Odd margins round as in torchvision.
    recipe.Add(edit::Crop{{Round((image.height - size_.height) / 2.0),
                           Round((image.width - size_.width) / 2.0), size_}});
    return absl::OkStatus();
  }

 private:
  Size size_;
};

struct Padding {
  int left = 0, top = 0, right = 0, bottom = 0;

  Size Around(Size image) const {
    return {top + image.height + bottom, left + image.width + right};
  }
};

class RandomCropOp : public Op {
 public:
  RandomCropOp(Size size, Padding padding, Border border)
      : size_(size), padding_(padding), border_(border) {}

  absl::StatusOr<StaticSize> OutputSize(StaticSize input) const override {
    if (input) LADLE_RETURN_IF_ERROR(CheckFits(size_, padding_.Around(*input)));
    return size_;
  }

  absl::Status Choose(Rng& rng, Recipe& recipe) const override {
    const Size padded = padding_.Around(recipe.size());
    LADLE_RETURN_IF_ERROR(CheckFits(size_, padded));
    const Rect box = Anywhere(size_, padded, rng);
    recipe.Add(
        edit::PadAndCrop{{box.top - padding_.top, box.left - padding_.left, size_}, border_});
    return absl::OkStatus();
  }

 private:
  Size size_;
  Padding padding_;
  Border border_;
};

class RandomFlipOp : public Op {
 public:
  explicit RandomFlipOp(double probability) : probability_(probability) {}

  absl::Status Choose(Rng& rng, Recipe& recipe) const override {
    if (rng.Chance(probability_)) recipe.Add(edit::Mirror{});
    return absl::OkStatus();
  }

 private:
  double probability_;
};

template <typename Spec>
absl::StatusOr<edit::Resize> ReadResize(const Spec& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  return edit::Resize{size, !spec.has_antialias() || spec.antialias()};
}

absl::StatusOr<Padding> ReadPadding(const IntList& values) {
  LADLE_RETURN_IF_ERROR(CheckList("padding", values, {0, 1, 2, 4}, {0, kMaxOutputSide}));
  const auto side = [&](int i) { return values.empty() ? 0 : values[i % values.size()]; };
  return Padding{side(0), side(1), side(2), side(3)};
}

}  // namespace

OpOrError MakeOp(const v1::RandomResizedCrop& spec) {
  LADLE_ASSIGN_OR_RETURN(const edit::Resize resize, ReadResize(spec));
  LADLE_ASSIGN_OR_RETURN(const Interval scale,
                         ReadInterval("scale", spec.scale(), {0.08, 1}, {0, 1}));
  LADLE_RETURN_IF_ERROR(CheckRange("the greater scale", scale.high, Range::Above(0, 1)));
  LADLE_ASSIGN_OR_RETURN(const Interval ratio,
                         ReadInterval("ratio", spec.ratio(), {3.0 / 4, 4.0 / 3}, {1e-4, 1e4}));
  return std::make_unique<RandomResizedCropOp>(resize, scale, ratio);
}

OpOrError MakeOp(const v1::CenterCrop& spec) {
  if (spec.has_fraction() == !spec.size().empty()) return Invalid("give either fraction or size");
  if (spec.has_fraction()) {
    LADLE_RETURN_IF_ERROR(CheckRange("fraction", spec.fraction(), Range::Above(0, 1)));
    return std::make_unique<CenterSquareOp>(spec.fraction());
  }
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  return std::make_unique<CenterCropOp>(size);
}

OpOrError MakeOp(const v1::Resize& spec) {
  LADLE_ASSIGN_OR_RETURN(const edit::Resize resize, ReadResize(spec));
  return std::make_unique<ResizeOp>(resize);
}

OpOrError MakeOp(const v1::RandomCrop& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Padding padding, ReadPadding(spec.padding()));
  LADLE_ASSIGN_OR_RETURN(const Border border, ReadBorder(spec.padding_mode(), spec.fill(), 0));
  return std::make_unique<RandomCropOp>(size, padding, border);
}

OpOrError MakeOp(const v1::RandomFlip& spec) {
  const double probability = spec.has_probability() ? spec.probability() : 0.5;
  LADLE_RETURN_IF_ERROR(CheckRange("probability", probability, kProbability));
  return std::make_unique<RandomFlipOp>(probability);
}

}  // namespace ladle
