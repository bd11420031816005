#pragma once

#include "core/ops/context.h"
#include "core/ops/op.h"
#include "core/ops/tensor_ops.h"
#include "ladle/v1/transforms.pb.h"

namespace ladle {

// Makes any image op that holds no others.
OpOrError MakeOp(const v1::Transform& spec, OpContext& context, Normalization& normalization);

}  // namespace ladle
