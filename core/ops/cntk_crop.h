// The crops of CNTK's ImageReader.

#pragma once

#include "core/ops/op.h"
#include "ladle/v1/ops/geometry.pb.h"

namespace ladle {

// The rows that `multi_view10` makes of each record.
inline constexpr int kMultiViewRows = 10;

OpOrError MakeOp(const v1::CntkCrop& spec);

}  // namespace ladle
