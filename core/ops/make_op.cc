#include "core/ops/make_op.h"

#include "absl/base/no_destructor.h"
#include "core/base/status.h"

namespace ladle {

static OpOrError MakeOp(const v1::Custom& spec, OpContext& context) {
  LADLE_ASSIGN_OR_RETURN(const CustomOp* op, context.UseCustomOp(spec.name()));
  if ((context.has_objects() || context.has_masks()) && !op->keeps_objects) {
    return Invalid(Quoted(spec.name()), " may move pixels away from their ",
                   context.has_objects() ? "boxes" : "mask", "; if it does not, ",
                   "register it with keeps_objects");
  }
  return op->make({spec.parameters().begin(), spec.parameters().end()});
}

namespace {

using OpTable = std::map<const google::protobuf::Descriptor*, ImageOpType>;

// Calls the MakeOp() of `Spec` with as much as that asks for.
template <typename Spec>
OpOrError Make(const google::protobuf::Message& arguments, OpContext& context,
               Normalization& normalization) {
  const Spec& spec = google::protobuf::DownCastMessage<Spec>(arguments);
  if constexpr (requires { MakeOp(spec); }) {
    return MakeOp(spec);
  } else if constexpr (requires { MakeOp(spec, context); }) {
    return MakeOp(spec, context);
  } else {
    return MakeOp(spec, context, normalization);
  }
}

template <typename... Specs>
void Add(OpStage stage, OpTable& table) {
  (table.emplace(Specs::descriptor(), ImageOpType{stage, Make<Specs>}), ...);
}

OpTable AllImageOps() {
  OpTable table;
  Add<v1::Custom, v1::Resize, v1::RandomResizedCrop, v1::CenterCrop, v1::RandomCrop, v1::Pad,
      v1::RandomFlip, v1::RandomVerticalFlip, v1::CntkCrop, v1::CntkScale, v1::ResizeAndCrop,
      v1::PadToSize, v1::Equalize, v1::Autocontrast, v1::Invert, v1::Posterize, v1::Solarize,
      v1::Brightness, v1::Contrast, v1::Color, v1::Sharpness, v1::ColorJitter,
      v1::TorchvisionColorJitter, v1::CntkColor, v1::PcaLighting, v1::RandomGrayscale,
      v1::GaussianBlur, v1::Cutout, v1::RandAugment, v1::AutoAugment, v1::ThreeAugment,
      v1::NoisyStudentRandAugment, v1::PillowAutoAugment, v1::TorchvisionRandAugment,
      v1::TrivialAugmentWide, v1::FixmatchRandAugment, v1::PolicyOp, v1::RandomRotation,
      v1::RandomAffine, v1::PillowGaussianBlur, v1::TorchvisionAutoAugment, v1::TimmRandAugment,
      v1::TimmAutoAugment, v1::RandomResize, v1::RandomShortestSize, v1::RandomRescale,
      v1::ScaleJitter, v1::PadIfSmaller, v1::FixedSizeCrop, v1::RandomZoomOut, v1::RandomIouCrop,
      v1::SanitizeBoxes, v1::RandomPhotometricDistort, v1::SoftTeacherAugment>(OpStage::kPixels,
                                                                               table);
  Add<v1::SubtractMean>(OpStage::kSubtractMean, table);
  Add<v1::Normalize>(OpStage::kNormalize, table);
  Add<v1::RandomErasing>(OpStage::kErase, table);
  return table;
}

}  // namespace

const ImageOpType* FindImageOp(const google::protobuf::Message& arguments) {
  static const absl::NoDestructor<OpTable> table(AllImageOps());
  const auto found = table->find(arguments.GetDescriptor());
  return found == table->end() ? nullptr : &found->second;
}

}  // namespace ladle
