// Ops that resample.

#pragma once

#include "core/ops/op.h"
#include "ladle/v1/ops/geometry.pb.h"

namespace ladle {

OpOrError MakeOp(const v1::Resize& spec);
OpOrError MakeOp(const v1::RandomResizedCrop& spec);
OpOrError MakeOp(const v1::ResizeAndCrop& spec);
OpOrError MakeOp(const v1::CntkScale& spec);

}  // namespace ladle
