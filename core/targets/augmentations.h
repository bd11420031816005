#pragma once

#include "core/targets/target.h"

namespace ladle {

absl::Status CheckAugmentationSettings(const v1::Pipeline& pipeline);

// `augmentation`, if any source has `num_augmentations`, and `embedding`, if any source's label
// version holds those.
TargetOrError MakeAugmentationTarget(const TargetContext& context);

}  // namespace ladle
