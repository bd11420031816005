#pragma once

#include "core/targets/target.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// Fills in the defaults of `detection`, and checks it and the sources' `min_score`.
absl::Status ResolveObjectSettings(v1::Pipeline& pipeline);

// Gives `source_id`, and each view's boxes, classes and masks, in a pipeline with `detection`.
TargetOrError MakeObjectTarget(const TargetContext& context);

// Notes what decides a dataset's objects besides the records' bytes.
void NoteObjectSettings(const Dataset& dataset, v1::DataFingerprint& fingerprint);

}  // namespace ladle
