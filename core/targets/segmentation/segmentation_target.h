#pragma once

#include <string>

#include "core/targets/target.h"

namespace ladle {

// The batch's field that holds the masks of an image field.
std::string MaskFieldOf(const v1::Pipeline& pipeline, const std::string& view);

// Fills in the defaults of `segmentation`, and checks it.
absl::Status ResolveSegmentation(v1::Pipeline& pipeline);

// With `segmentation`: a mask for each view.
TargetOrError MakeSegmentationTarget(const TargetContext& context);

}  // namespace ladle
