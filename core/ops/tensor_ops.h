// The ops that work on floating-point values, as the pixels become a tensor.

#pragma once

#include <vector>

#include "core/ops/context.h"
#include "core/ops/op.h"
#include "ladle/v1/ops/tensors.pb.h"

namespace ladle {

// What a list's closing ops do to every image alike.
struct Normalization {
  ScaleOffset scale_offset = {};
  // Added afterwards, one for each element of the tensor; usually empty.
  std::vector<float> addends = {};
};

// Each adds its part to `normalization`, and so they must be called in this order.
OpOrError MakeOp(const v1::SubtractMean& spec, OpContext& context, Normalization& normalization);
OpOrError MakeOp(const v1::Normalize& spec, OpContext& context, Normalization& normalization);

OpOrError MakeOp(const v1::RandomErasing& spec, OpContext& context);

}  // namespace ladle
