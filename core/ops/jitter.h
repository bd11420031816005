// Ops that change colours by random amounts.

#pragma once

#include "core/ops/context.h"
#include "core/ops/op.h"
#include "ladle/v1/ops/color.pb.h"

namespace ladle {

OpOrError MakeOp(const v1::ColorJitter& spec);
OpOrError MakeOp(const v1::TorchvisionColorJitter& spec);
OpOrError MakeOp(const v1::CntkColor& spec);
OpOrError MakeOp(const v1::PcaLighting& spec, OpContext& context);

}  // namespace ladle
