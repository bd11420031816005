// Ops that crop, resize and flip.

#pragma once

#include "core/transforms/op.h"
#include "ladle/v1/transforms.pb.h"

namespace ladle {

OpOrError MakeOp(const v1::RandomResizedCrop& spec);
OpOrError MakeOp(const v1::CenterCrop& spec);
OpOrError MakeOp(const v1::Resize& spec);
OpOrError MakeOp(const v1::RandomCrop& spec);
OpOrError MakeOp(const v1::RandomFlip& spec);

}  // namespace ladle
