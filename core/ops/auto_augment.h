// Policies that draw one of a list of sub-policies, and their ops alone.

#pragma once

#include "core/ops/op.h"
#include "ladle/v1/ops/policies.pb.h"

namespace ladle {

OpOrError MakeOp(const v1::AutoAugment& spec);
OpOrError MakeOp(const v1::ThreeAugment& spec);
OpOrError MakeOp(const v1::PillowAutoAugment& spec);
OpOrError MakeOp(const v1::PolicyOp& spec);

}  // namespace ladle
