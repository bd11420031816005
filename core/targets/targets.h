#pragma once

#include "core/targets/target.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// Fills in the targets' defaults, and checks them as far as that needs no data. `is_training` must
// be set.
absl::Status ResolveTargets(v1::Pipeline& pipeline);

// Among a fingerprint's settings, this comes before the key of each feature that it covers.
inline constexpr char kColumnKey[] = "column ";

// Notes in `fingerprint` what the pipeline's targets take from the dataset, and the hash of its
// records does not cover.
void NoteTargetInputs(const v1::Pipeline& pipeline, const Dataset& dataset,
                      bool reads_stored_labels, v1::DataFingerprint& fingerprint);

// All the targets that the pipeline asks for, as one.
TargetOrError MakeTargets(const TargetContext& context);

}  // namespace ladle
