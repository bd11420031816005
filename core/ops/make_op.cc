#include "core/ops/make_op.h"

#include "core/base/status.h"
#include "core/ops/auto_augment.h"
#include "core/ops/cntk_crop.h"
#include "core/ops/color_ops.h"
#include "core/ops/cropping.h"
#include "core/ops/jitter.h"
#include "core/ops/rand_augment.h"
#include "core/ops/resizing.h"

namespace ladle {
namespace {

OpOrError MakeCustomOp(const v1::Custom& spec, OpContext& context) {
  LADLE_ASSIGN_OR_RETURN(const CustomOp* op, context.UseCustomOp(spec.name()));
  if (context.has_objects() && !op->keeps_objects) {
    return Invalid(Quoted(spec.name()), " may move pixels away from their boxes; if it does not, ",
                   "register it with keeps_objects");
  }
  return op->make({spec.parameters().begin(), spec.parameters().end()});
}

}  // namespace

OpOrError MakeOp(const v1::Transform& spec, OpContext& context, Normalization& normalization) {
  switch (spec.op_case()) {
    case v1::Transform::kCustom:
      return MakeCustomOp(spec.custom(), context);
    case v1::Transform::kResize:
      return MakeOp(spec.resize());
    case v1::Transform::kRandomResizedCrop:
      return MakeOp(spec.random_resized_crop());
    case v1::Transform::kCenterCrop:
      return MakeOp(spec.center_crop());
    case v1::Transform::kRandomCrop:
      return MakeOp(spec.random_crop());
    case v1::Transform::kPad:
      return MakeOp(spec.pad());
    case v1::Transform::kRandomFlip:
      return MakeOp(spec.random_flip());
    case v1::Transform::kRandomVerticalFlip:
      return MakeOp(spec.random_vertical_flip());
    case v1::Transform::kCntkCrop:
      return MakeOp(spec.cntk_crop());
    case v1::Transform::kCntkScale:
      return MakeOp(spec.cntk_scale());
    case v1::Transform::kResizeAndCrop:
      return MakeOp(spec.resize_and_crop());
    case v1::Transform::kPadToSize:
      return MakeOp(spec.pad_to_size());
    case v1::Transform::kEqualize:
      return MakeOp(spec.equalize());
    case v1::Transform::kAutocontrast:
      return MakeOp(spec.autocontrast());
    case v1::Transform::kInvert:
      return MakeOp(spec.invert());
    case v1::Transform::kPosterize:
      return MakeOp(spec.posterize());
    case v1::Transform::kSolarize:
      return MakeOp(spec.solarize());
    case v1::Transform::kBrightness:
      return MakeOp(spec.brightness());
    case v1::Transform::kContrast:
      return MakeOp(spec.contrast());
    case v1::Transform::kColor:
      return MakeOp(spec.color());
    case v1::Transform::kSharpness:
      return MakeOp(spec.sharpness());
    case v1::Transform::kColorJitter:
      return MakeOp(spec.color_jitter());
    case v1::Transform::kTorchvisionColorJitter:
      return MakeOp(spec.torchvision_color_jitter());
    case v1::Transform::kCntkColor:
      return MakeOp(spec.cntk_color());
    case v1::Transform::kPcaLighting:
      return MakeOp(spec.pca_lighting(), context);
    case v1::Transform::kRandomGrayscale:
      return MakeOp(spec.random_grayscale());
    case v1::Transform::kGaussianBlur:
      return MakeOp(spec.gaussian_blur());
    case v1::Transform::kCutout:
      return MakeOp(spec.cutout());
    case v1::Transform::kRandAugment:
      return MakeOp(spec.rand_augment());
    case v1::Transform::kAutoAugment:
      return MakeOp(spec.auto_augment());
    case v1::Transform::kThreeAugment:
      return MakeOp(spec.three_augment());
    case v1::Transform::kNoisyStudentRandAugment:
      return MakeOp(spec.noisy_student_rand_augment());
    case v1::Transform::kPillowAutoAugment:
      return MakeOp(spec.pillow_auto_augment());
    case v1::Transform::kTorchvisionRandAugment:
      return MakeOp(spec.torchvision_rand_augment());
    case v1::Transform::kTrivialAugmentWide:
      return MakeOp(spec.trivial_augment_wide());
    case v1::Transform::kFixmatchRandAugment:
      return MakeOp(spec.fixmatch_rand_augment());
    case v1::Transform::kPolicyOp:
      return MakeOp(spec.policy_op());
    case v1::Transform::kSubtractMean:
      return MakeOp(spec.subtract_mean(), context, normalization);
    case v1::Transform::kNormalize:
      return MakeOp(spec.normalize(), context, normalization);
    case v1::Transform::kRandomErasing:
      return MakeOp(spec.random_erasing());
    default:
      return absl::InternalError("is not an image op");
  }
}

}  // namespace ladle
