// Ops on colour, blur and cutout that take their arguments from the config.

#pragma once

#include "core/ops/op.h"
#include "ladle/v1/ops/color.pb.h"

namespace ladle {

OpOrError MakeOp(const v1::Equalize& spec);
OpOrError MakeOp(const v1::Autocontrast& spec);
OpOrError MakeOp(const v1::Invert& spec);
OpOrError MakeOp(const v1::Posterize& spec);
OpOrError MakeOp(const v1::Solarize& spec);
OpOrError MakeOp(const v1::Brightness& spec);
OpOrError MakeOp(const v1::Contrast& spec);
OpOrError MakeOp(const v1::Color& spec);
OpOrError MakeOp(const v1::Sharpness& spec);
OpOrError MakeOp(const v1::RandomGrayscale& spec);
OpOrError MakeOp(const v1::GaussianBlur& spec);
OpOrError MakeOp(const v1::Cutout& spec);

}  // namespace ladle
