// A teacher's stored outputs are right for a student only if both see the same crops. The recipe is
// what they must agree on for that. It leaves out what they may differ in: the size at which a crop
// is drawn, its normalisation, and the form of the tensor.

#pragma once

#include "absl/status/status.h"
#include "ladle/v1/label_file.pb.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// Of a source that is turned on; empty unless it has `num_augmentations`. Label versions store it,
// so no release may give another for the same settings.
v1::AugmentationRecipe RecipeOf(const v1::Plan& plan, int source);

// Whether the source shows the crops that a label version with the recipe `written` was scored on.
absl::Status CheckShowsSameCrops(const v1::AugmentationRecipe& written, const v1::Plan& plan,
                                 int source);

}  // namespace ladle
