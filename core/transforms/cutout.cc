#include "core/transforms/cutout.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/transforms/parameters.h"

namespace ladle {
namespace {

Rect Clipped(Size box, int centre_y, int centre_x, Size image) {
  const Rect whole = {centre_y - box.height / 2, centre_x - box.width / 2, box};
  const int top = std::max(whole.top, 0);
  const int left = std::max(whole.left, 0);
  return {top, left,
          Size{std::min(whole.bottom(), image.height) - top,
               std::min(whole.right(), image.width) - left}};
}

class CutoutOp : public Op {
 public:
  CutoutOp(Size box, Rgb colour) : box_(box), colour_(colour) {}

  absl::StatusOr<StaticSize> OutputSize(StaticSize input) const override {
    if (!AlwaysCovers(box_, input)) return input;
    return Invalid("a ", ToText(box_), " box always covers the whole ", ToText(*input),
                   " image; choose a smaller size");
  }

  absl::Status Choose(Rng& rng, Recipe& recipe) const override {
    ChooseCutout(box_, colour_, rng, recipe);
    return absl::OkStatus();
  }

 private:
  Size box_;
  Rgb colour_;
};

}  // namespace

void ChooseCutout(Size box, Rgb colour, Rng& rng, Recipe& recipe) {
  const Size image = recipe.size();
  const int centre_y = rng.Below(image.height);
  const Rect rect = Clipped(box, centre_y, rng.Below(image.width), image);
  if (rect.size.pixels() > 0) recipe.Add(edit::Paint{rect, colour});
}

bool AlwaysCovers(Size box, StaticSize image) {
  return image && Clipped(box, 0, 0, *image).size == *image &&
         Clipped(box, image->height - 1, image->width - 1, *image).size == *image;
}

OpOrError MakeOp(const v1::Cutout& spec) {
  LADLE_ASSIGN_OR_RETURN(const Size box, ReadSize(spec.size()));
  LADLE_ASSIGN_OR_RETURN(const Rgb colour, ReadFill(spec.fill(), 128));
  return std::make_unique<CutoutOp>(box, colour);
}

}  // namespace ladle
