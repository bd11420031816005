#include "core/targets/augmentations.h"

#include <algorithm>
#include <optional>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/visit_messages.h"
#include "core/labels/label_version.h"
#include "core/ops/chain.h"

namespace ladle {
namespace {

class AugmentationTarget final : public Target {
 public:
  explicit AugmentationTarget(const std::optional<Field>& embedding) {
    columns_ = {{"augmentation", {v1::DATA_TYPE_INT32}}};
    if (embedding) columns_.push_back({"embedding", *embedding});
  }

  absl::Status Write(const Sample& sample, std::span<const ViewScene>,
                     RowWriter row) const override {
    *reinterpret_cast<int32_t*>(row(0)) = sample.augmentation;
    if (columns_.size() == 1) return absl::OkStatus();
    // The rows of other sources, and padding, get zeros.
    if (sample.prediction.embedding.empty()) std::fill_n(row(1), columns_[1].row.bytes(), 0);
    std::ranges::copy(sample.prediction.embedding, row(1));
    return absl::OkStatus();
  }

  absl::Status WritePadding(RowWriter row) const override { return Write({}, {}, row); }
};

absl::Status CheckSource(const v1::Pipeline& pipeline, const v1::Source& source) {
  const int count = source.num_augmentations();
  LADLE_RETURN_IF_ERROR(CheckRange("num_augmentations", count, {0, kMaxAugmentations}));
  if (count == 0 && source.augmentation_seed() != 0) {
    return Invalid("augmentation_seed goes with num_augmentations; without that, set `seed`");
  }
  const auto& ops = source.transforms().empty() ? pipeline.transforms() : source.transforms();
  if (count > 0 && RowsPerSample(ops) > 1) {
    return Invalid(
        "num_augmentations numbers one row at a time, so it cannot go with multi_view10");
  }
  return absl::OkStatus();
}

}  // namespace

bool MixesRows(const v1::Pipeline& pipeline) {
  bool mixes = false;
  VisitMessages(pipeline, [&](const google::protobuf::Message& part) {
    mixes |= part.GetDescriptor() == v1::MixupAndCutmix::descriptor();
  });
  return mixes;
}

absl::Status CheckAugmentationSettings(const v1::Pipeline& pipeline) {
  for (int s = 0; s < pipeline.sources_size(); ++s) {
    LADLE_RETURN_IF_ERROR(
        At(absl::StrCat("sources[", s, "]"), CheckSource(pipeline, pipeline.sources(s))));
  }
  return absl::OkStatus();
}

TargetOrError MakeAugmentationTarget(const TargetContext& context) {
  if (std::ranges::none_of(context.spec.sources(), &v1::Source::num_augmentations)) return nullptr;
  std::optional<Field> embedding;
  for (size_t s = 0; s < context.sources.size(); ++s) {
    const LabelVersion* version = context.sources[s].labels.version();
    if (version == nullptr || version->format().embedding_size == 0) continue;
    const RowFormat& format = version->format();
    const Field own = {format.embedding_dtype, {format.embedding_size}};
    if (embedding && (embedding->dtype != own.dtype || embedding->shape != own.shape)) {
      return Invalid("sources[", s, "]: its label version has ", format.ToText(),
                     ", but an earlier source's has another size or type");
    }
    embedding = own;
  }
  if (embedding && MixesRows(context.spec)) {
    return Invalid("mixup_and_cutmix would show images that no stored embedding describes; remove ",
                   "it, or mix in the trainer");
  }
  return std::make_unique<AugmentationTarget>(embedding);
}

}  // namespace ladle
