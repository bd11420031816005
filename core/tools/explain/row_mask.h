#pragma once

#include <optional>

#include "core/fields/field.h"
#include "core/pipeline/view_tree.h"
#include "core/tools/explain/overlay.h"
#include "ladle/v1/config.pb.h"
#include "ladle/v1/explain.pb.h"

namespace ladle {

// Counts in `told` the classes of one view's mask, which is at `slot` of its field, and gives it
// for drawing. The view has `size`, and `forward` leads there from the stored image. Empty if a
// batch op has remade the field.
std::optional<ShownMask> TellMask(const v1::Pipeline& spec, const Fields& fields,
                                  const ViewTree::Node& view, int slot, Size size,
                                  const PointMap& forward, v1::ViewExplanation& told);

// "classes: 0 (71%), 15 (20%), ignored (9%)", the commonest first.
std::string DescribeMask(const v1::ViewExplanation& told, int ignore_label);

}  // namespace ladle
