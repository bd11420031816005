#pragma once

#include "core/fields/batch_op.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

absl::StatusOr<BatchOp> MakeBatchOp(const v1::MixupAndCutmix& spec, const v1::Pipeline& pipeline);

}  // namespace ladle
