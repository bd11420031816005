// Draws UniMatch's CutMix boxes, which the trainer pastes.

#include <algorithm>
#include <cmath>

#include "core/base/status.h"
#include "core/fields/field_ops.h"
#include "core/ops/boxes.h"
#include "core/ops/parameters.h"

namespace ladle {
namespace {

// The original tries for ever. With its settings, one try in twenty fits even the largest box.
constexpr int kMaxTries = 1000;

struct BoxSettings {
  double chance;
  Interval area;
  Interval ratio;

  Rect Draw(Size image, Rng rng) const {
    if (!rng.Chance(chance)) return {};
    const double pixels = area.Draw(rng) * image.pixels();
    for (int attempt = 0; attempt < kMaxTries; ++attempt) {
      const double shape = ratio.Draw(rng);
      const Size size = {static_cast<int>(std::sqrt(pixels * shape)),
                         static_cast<int>(std::sqrt(pixels / shape))};
      const Rect box = {rng.Below(image.height), rng.Below(image.width), size};
      if (box.Inside(image)) return box;
    }
    return {};
  }
};

// `result` is all zeros.
void Write(Rect box, Size image, int64_t place, const Field& result) {
  if (result.dtype == v1::DATA_TYPE_INT32) {
    std::ranges::copy(std::array{box.top, box.left, box.bottom(), box.right()},
                      &result.As<int32_t>()[4 * place]);
    return;
  }
  for (int64_t y = box.top; y < box.bottom(); ++y) {
    std::fill_n(&result.As<bool>()[place * image.pixels() + y * image.width + box.left],
                box.size.width, true);
  }
}

}  // namespace

absl::StatusOr<BatchOp> MakeBatchOp(const v1::CutmixBox& spec, v1::Layout layout) {
  BoxSettings settings = {};
  LADLE_ASSIGN_OR_RETURN(settings.chance, LADLE_NUMBER(spec, probability, 0.5, kProbability));
  LADLE_ASSIGN_OR_RETURN(
      settings.area, ReadInterval("area", spec.area(), {0, 2}, {0.02, 0.4}, Range::Above(0, 1)));
  LADLE_ASSIGN_OR_RETURN(settings.ratio,
                         ReadInterval("ratio", spec.ratio(), {0, 2}, {0.3, 1 / 0.3}, {1e-4, 1e4}));
  const std::string name = spec.field().empty() ? "image" : spec.field();
  const auto run = [=, as_mask = spec.as_mask()](Fields& fields, Rng rng,
                                                 RowNotes*) -> absl::StatusOr<size_t> {
    LADLE_ASSIGN_OR_RETURN(const Field* images, FindField(fields, name));
    const std::vector<int64_t>& shape = images->shape;
    if (shape.size() < 4) return Invalid(Quoted(name), " is ", ToText(*images), ", not images");
    // Before the last three come the rows, and the draws of a view with a count.
    const int outer = static_cast<int>(shape.size()) - 3;
    const int height = outer + (layout == v1::LAYOUT_CHW ? 1 : 0);
    const Size image = {static_cast<int>(shape[height]), static_cast<int>(shape[height + 1])};
    Field boxes = {as_mask ? v1::DATA_TYPE_BOOL : v1::DATA_TYPE_INT32,
                   {shape.begin(), shape.begin() + outer}};
    const int64_t count = boxes.elements();
    boxes.shape.push_back(as_mask ? image.height : 4);
    if (as_mask) boxes.shape.push_back(image.width);
    if (as_mask && !images->padded_axes.empty()) boxes.padded_axes = {outer, outer + 1};
    LADLE_ASSIGN_OR_RETURN(boxes, Allocate(boxes, images->data != nullptr));
    for (int64_t i = 0; boxes.data != nullptr && i < count; ++i) {
      Write(settings.Draw(image, rng.Fork(i)), image, i, boxes);
    }
    LADLE_RETURN_IF_ERROR(AddField(fields, name + "_cutmix", boxes));
    return boxes.bytes();
  };
  // It needs only the images' shape, so they are no input, and may still travel as uint8.
  return BatchOp{run, {}, Quoted(name)};
}

}  // namespace ladle
