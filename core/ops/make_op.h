// Makes ops from their configs. Each MakeOp() checks its arguments, and is listed in make_op.cc.

#pragma once

#include "core/ops/context.h"
#include "core/ops/op.h"
#include "core/ops/tensor_ops.h"
#include "ladle/v1/transforms.pb.h"

namespace ladle {

// The rows that `multi_view10` makes of each record.
inline constexpr int kMultiViewRows = 10;

// cropping.cc
OpOrError MakeOp(const v1::CenterCrop& spec);
OpOrError MakeOp(const v1::RandomCrop& spec);
OpOrError MakeOp(const v1::Pad& spec);
OpOrError MakeOp(const v1::PadToSize& spec);
OpOrError MakeOp(const v1::PadIfSmaller& spec);
OpOrError MakeOp(const v1::FixedSizeCrop& spec);
OpOrError MakeOp(const v1::RandomZoomOut& spec);
OpOrError MakeOp(const v1::RandomFlip& spec);
OpOrError MakeOp(const v1::RandomVerticalFlip& spec);

// resizing.cc
OpOrError MakeOp(const v1::Resize& spec);
OpOrError MakeOp(const v1::RandomResizedCrop& spec);
OpOrError MakeOp(const v1::ResizeAndCrop& spec);
OpOrError MakeOp(const v1::CntkScale& spec);

// random_sizes.cc
OpOrError MakeOp(const v1::RandomResize& spec);
OpOrError MakeOp(const v1::RandomShortestSize& spec);
OpOrError MakeOp(const v1::RandomRescale& spec);
OpOrError MakeOp(const v1::ScaleJitter& spec);

// object_ops.cc
OpOrError MakeOp(const v1::RandomIouCrop& spec);
OpOrError MakeOp(const v1::SanitizeBoxes& spec);

// warping.cc
OpOrError MakeOp(const v1::RandomRotation& spec);
OpOrError MakeOp(const v1::RandomAffine& spec);

// cntk_crop.cc
OpOrError MakeOp(const v1::CntkCrop& spec);

// color_ops.cc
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
OpOrError MakeOp(const v1::PillowGaussianBlur& spec);
OpOrError MakeOp(const v1::Cutout& spec);

// jitter.cc
OpOrError MakeOp(const v1::ColorJitter& spec);
OpOrError MakeOp(const v1::TorchvisionColorJitter& spec);
OpOrError MakeOp(const v1::RandomPhotometricDistort& spec);
OpOrError MakeOp(const v1::CntkColor& spec);
OpOrError MakeOp(const v1::PcaLighting& spec, OpContext& context);

// rand_augment.cc
OpOrError MakeOp(const v1::RandAugment& spec);
OpOrError MakeOp(const v1::NoisyStudentRandAugment& spec);
OpOrError MakeOp(const v1::TorchvisionRandAugment& spec);
OpOrError MakeOp(const v1::TrivialAugmentWide& spec);
OpOrError MakeOp(const v1::FixmatchRandAugment& spec);

// auto_augment.cc
OpOrError MakeOp(const v1::AutoAugment& spec);
OpOrError MakeOp(const v1::ThreeAugment& spec);
OpOrError MakeOp(const v1::PillowAutoAugment& spec);
OpOrError MakeOp(const v1::TorchvisionAutoAugment& spec);
OpOrError MakeOp(const v1::PolicyOp& spec);

// timm_policies.cc
OpOrError MakeOp(const v1::TimmRandAugment& spec);
OpOrError MakeOp(const v1::TimmAutoAugment& spec);

// soft_teacher.cc
OpOrError MakeOp(const v1::SoftTeacherAugment& spec);

// The parts of a `transforms` list, in their order. Any number of ops work on uint8 pixels. The
// closing ops follow, which work on floating-point values as the pixels become a tensor.
enum class OpStage { kPixels, kSubtractMean, kNormalize, kErase };

struct ImageOpType {
  OpStage stage;
  OpOrError (*make)(const google::protobuf::Message& arguments, OpContext&, Normalization&);
};

// `arguments` is what a Transform holds. Null for a batch op, and for one that holds other ops.
const ImageOpType* FindImageOp(const google::protobuf::Message& arguments);

}  // namespace ladle
