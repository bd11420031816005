// Ops that crop, pad and flip, and so move pixels without changing them.

#include <algorithm>

#include "core/ops/boxes.h"
#include "core/ops/make_op.h"
#include "core/ops/parameters.h"

namespace ladle {
namespace {

struct Padding {
  int left = 0, top = 0, right = 0, bottom = 0;
  Border border = {};

  Size Around(Size image) const {
    return {top + image.height + bottom, left + image.width + right};
  }
  // Each side grows by all that the padded image lacks of `size`.
  Padding Reaching(Size size, Size image) const {
    const int rows = std::max(size.height - Around(image).height, 0);
    const int columns = std::max(size.width - Around(image).width, 0);
    return {left + columns, top + rows, right + columns, bottom + rows, border};
  }
  // `box` is in the padded image.
  edit::PadAndCrop Keep(Rect box) const {
    return {{box.top - top, box.left - left, box.size}, border};
  }
};

template <typename Spec>
absl::StatusOr<Padding> ReadPadding(const Spec& spec, std::initializer_list<int> counts) {
  const IntList& values = spec.padding();
  LADLE_RETURN_IF_ERROR(CheckList("padding", values, counts, {0, kMaxOutputSide}));
  LADLE_ASSIGN_OR_RETURN(const Border border, ReadBorder(spec.padding_mode(), spec.fill(), 0));
  const auto side = [&](int i) { return values.empty() ? 0 : values[i % values.size()]; };
  return Padding{side(0), side(1), side(2), side(3), border};
}

// Where torchvision starts a centre crop along one axis; below 0 if it pads.
int CenteredStart(int box, int image) {
  return box > image ? -((box - image) / 2) : RoundToEven((image - box) / 2.0);
}

OpOrError Sometimes(const auto& spec, const Edit& edit) {
  LADLE_ASSIGN_OR_RETURN(const double chance, LADLE_NUMBER(spec, probability, 0.5, kProbability));
  return InfallibleOp([=](Rng& rng, Recipe& recipe) {
    if (rng.Chance(chance)) recipe.Add(edit);
  });
}

}  // namespace

OpOrError MakeOp(const v1::CenterCrop& spec) {
  if (spec.has_fraction() == !spec.size().empty()) return Invalid("give either fraction or size");
  if (spec.has_fraction()) {
    if (!spec.fill().empty()) return Invalid("fill goes with size; a fraction is never padded");
    LADLE_ASSIGN_OR_RETURN(const float fraction,
                           LADLE_NUMBER(spec, fraction, {}, Range::Above(0, 1)));
    return WithOutputSize(InfallibleOp([=](Rng&, Recipe& recipe) {
                            recipe.Add(edit::Crop{CenterSquare(fraction, recipe.size())});
                          }),
                          [=](Size image) { return CenterSquare(fraction, image).size; });
  }
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Rgb fill, ReadFill(spec.fill(), 0));
  const auto choose = [=](Rng&, Recipe& recipe) {
    const Rect box = {CenteredStart(size.height, recipe.size().height),
                      CenteredStart(size.width, recipe.size().width), size};
    recipe.Add(edit::PadAndCrop{box, {.fill = fill}});
  };
  return WithOutputSize(InfallibleOp(choose), size);
}

OpOrError MakeOp(const v1::RandomCrop& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Padding padding, ReadPadding(spec, {0, 1, 2, 4}));
  const bool pad_if_needed = spec.pad_if_needed();
  const auto output_size = [=](StaticSize input) -> absl::StatusOr<StaticSize> {
    if (!input || pad_if_needed || Fits(size, padding.Around(*input))) return size;
    return Invalid("cannot crop ", ToText(size), " from ", ToText(padding.Around(*input)),
                   "; resize or pad first");
  };
  const auto choose = [=](Rng& rng, Recipe& recipe) -> absl::Status {
    LADLE_RETURN_IF_ERROR(output_size(recipe.size()).status());
    const Padding enough = padding.Reaching(size, recipe.size());
    recipe.Add(enough.Keep(Anywhere(size, enough.Around(recipe.size()), rng)));
    return absl::OkStatus();
  };
  return Op{choose, output_size};
}

OpOrError MakeOp(const v1::Pad& spec) {
  LADLE_ASSIGN_OR_RETURN(const Padding padding, ReadPadding(spec, {1, 2, 4}));
  return WithOutputSize(InfallibleOp([=](Rng&, Recipe& recipe) {
                          recipe.Add(padding.Keep({0, 0, padding.Around(recipe.size())}));
                        }),
                        [=](Size image) { return padding.Around(image); });
}

OpOrError MakeOp(const v1::PadToSize& spec) {
  if (spec.has_multiple() == !spec.size().empty()) return Invalid("give either size or multiple");
  LADLE_ASSIGN_OR_RETURN(const Border border, ReadNeutralBorder(spec.fill()));
  LADLE_ASSIGN_OR_RETURN(const int multiple, LADLE_NUMBER(spec, multiple, 1, {1, kMaxOutputSide}));
  StaticSize size;
  if (!spec.has_multiple()) {
    LADLE_ASSIGN_OR_RETURN(size, ReadSize(spec.size()));
  }
  const auto output_size = [=](StaticSize input) -> absl::StatusOr<StaticSize> {
    if (!input || (size && Fits(*input, *size))) return size;
    if (size)
      return Invalid("cannot pad ", ToText(*input), " to ", ToText(*size), "; resize first");
    const auto up = [multiple](int side) { return (side + multiple - 1) / multiple * multiple; };
    return Size{up(input->height), up(input->width)};
  };
  const auto choose = [=](Rng&, Recipe& recipe) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const StaticSize padded, output_size(recipe.size()));
    if (padded == recipe.size()) return absl::OkStatus();
    Scene* scene = recipe.scene();
    const Size frame = scene != nullptr ? scene->frame() : Size();
    recipe.Add(edit::PadAndCrop{{0, 0, *padded}, border});
    if (scene != nullptr) scene->set_frame(frame);
    return absl::OkStatus();
  };
  return Op{choose, output_size};
}

OpOrError MakeOp(const v1::PadIfSmaller& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size least, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Rgb fill, ReadFill(spec.fill(), 0));
  const auto size_of = [least](Size image) {
    return Size{std::max(image.height, least.height), std::max(image.width, least.width)};
  };
  const auto choose = [=](Rng&, Recipe& recipe) {
    const Size padded = size_of(recipe.size());
    if (padded != recipe.size()) recipe.Add(edit::PadAndCrop{{0, 0, padded}, {.fill = fill}});
  };
  return WithOutputSize(InfallibleOp(choose), size_of);
}

OpOrError MakeOp(const v1::FixedSizeCrop& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size size, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Rgb fill, ReadFill(spec.fill(), 0));
  const auto choose = [=](Rng& rng, Recipe& recipe) {
    const double share = rng.Uniform();
    const auto start = [share](int spare) { return static_cast<int>(std::max(spare, 0) * share); };
    const Rect box = {start(recipe.size().height - size.height),
                      start(recipe.size().width - size.width), size};
    recipe.Add(edit::PadAndCrop{box, {.fill = fill}});
  };
  return WithOutputSize(InfallibleOp(choose), size);
}

OpOrError MakeOp(const v1::RandomZoomOut& spec) {
  LADLE_ASSIGN_OR_RETURN(const Interval sides,
                         ReadInterval("side_range", spec.side_range(), {0, 2}, {1, 4}, {1, 16}));
  LADLE_ASSIGN_OR_RETURN(const double chance, LADLE_NUMBER(spec, probability, 0.5, kProbability));
  LADLE_ASSIGN_OR_RETURN(const Rgb fill, ReadFill(spec.fill(), 0));
  const auto choose = [=](Rng& rng, Recipe& recipe) {
    if (!rng.Chance(chance)) return;
    const Size image = recipe.size();
    const double factor = sides.Draw(rng);
    const Size canvas = {static_cast<int>(image.height * factor),
                         static_cast<int>(image.width * factor)};
    const Rect place = AnywhereButLast(image, canvas, rng);
    recipe.Add(edit::PadAndCrop{{-place.top, -place.left, canvas}, {.fill = fill}});
  };
  return WithOutputSize(InfallibleOp(choose), StaticSize());
}

OpOrError MakeOp(const v1::RandomFlip& spec) { return Sometimes(spec, edit::Mirror{}); }
OpOrError MakeOp(const v1::RandomVerticalFlip& spec) { return Sometimes(spec, edit::UpsideDown{}); }

}  // namespace ladle
