#pragma once

#include "core/targets/target.h"

namespace ladle {

// Whether `mixup_and_cutmix` may blend its images, so that no output for one crop describes a row.
bool MixesRows(const v1::Pipeline& pipeline);

absl::Status CheckAugmentationSettings(const v1::Pipeline& pipeline);

// `augmentation`, if any source has `num_augmentations`, and `embedding`, if any source's label
// version holds those.
TargetOrError MakeAugmentationTarget(const TargetContext& context);

}  // namespace ladle
