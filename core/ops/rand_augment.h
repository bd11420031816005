// Policies that draw their ops uniformly.

#pragma once

#include "core/ops/op.h"
#include "ladle/v1/ops/policies.pb.h"

namespace ladle {

OpOrError MakeOp(const v1::RandAugment& spec);
OpOrError MakeOp(const v1::NoisyStudentRandAugment& spec);
OpOrError MakeOp(const v1::TorchvisionRandAugment& spec);
OpOrError MakeOp(const v1::TrivialAugmentWide& spec);
OpOrError MakeOp(const v1::FixmatchRandAugment& spec);

}  // namespace ladle
