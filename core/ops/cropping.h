// Ops that crop, pad and flip, and so move pixels without changing them.

#pragma once

#include "core/ops/op.h"
#include "ladle/v1/ops/geometry.pb.h"

namespace ladle {

OpOrError MakeOp(const v1::CenterCrop& spec);
OpOrError MakeOp(const v1::RandomCrop& spec);
OpOrError MakeOp(const v1::Pad& spec);
OpOrError MakeOp(const v1::PadToSize& spec);
OpOrError MakeOp(const v1::RandomFlip& spec);
OpOrError MakeOp(const v1::RandomVerticalFlip& spec);

}  // namespace ladle
