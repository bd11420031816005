#include "core/pipeline/pad_batch.h"

#include <algorithm>

#include "core/ops/parameters.h"

namespace ladle {

absl::StatusOr<PadBatch> PadBatch::Read(const v1::PadBatch& spec) {
  // The usual longest side for COCO, 1333, rounded up to a multiple of 64.
  constexpr int kDefaultSide = 1344;
  PadBatch padding = {};
  LADLE_ASSIGN_OR_RETURN(padding.multiple, LADLE_NUMBER(spec, multiple, 1, {1, kMaxOutputSide}));
  const IntList& sides = spec.max_size();
  LADLE_RETURN_IF_ERROR(CheckList("max_size", sides, {0, 1, 2}, {1, kMaxOutputSide}));
  padding.room = padding.Around(sides.empty() ? Size{kDefaultSide, kDefaultSide}
                                              : Size{sides[0], sides[sides.size() - 1]});
  LADLE_ASSIGN_OR_RETURN(const Border border, ReadNeutralBorder(spec.fill()));
  padding.fill = border.fill;
  return padding;
}

Size PadBatch::Around(Size image) const {
  const auto up = [&](int side) {
    return (std::max(side, 1) + multiple - 1) / multiple * multiple;
  };
  return {up(image.height), up(image.width)};
}

}  // namespace ladle
