#pragma once

#include "core/transforms/op.h"
#include "ladle/v1/transforms.pb.h"

namespace ladle {

OpOrError MakeOp(const v1::RandAugment& spec);

}  // namespace ladle
