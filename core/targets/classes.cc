#include "core/targets/classes.h"

#include <algorithm>

#include "core/labels/image_classes.h"

namespace ladle {
namespace {

class ClassTarget final : public Target {
 public:
  explicit ClassTarget(const v1::Pipeline& spec) : is_multilabel_(spec.is_multilabel()) {
    // int64 is what PyTorch's losses and indexing take.
    columns_ = {{"label", is_multilabel_ ? Field{v1::DATA_TYPE_FLOAT32, {spec.num_classes()}}
                                         : Field{v1::DATA_TYPE_INT64}},
                {"confidence", {v1::DATA_TYPE_FLOAT32}}};
  }

  absl::Status Write(const Sample& sample, std::span<const ViewScene>,
                     RowWriter row) const override {
    const auto& [classes, confidence] = sample.label;
    *reinterpret_cast<float*>(row(1)) = confidence;
    if (is_multilabel_) {
      const std::span counts(reinterpret_cast<float*>(row(0)), columns_[0].row.elements());
      std::ranges::fill(counts, 0);
      for (const int each : classes) counts[each] += 1;
    } else {
      *reinterpret_cast<int64_t*>(row(0)) = classes.empty() ? -1 : classes[0];
    }
    return absl::OkStatus();
  }

  absl::Status WritePadding(RowWriter row) const override { return Write({}, {}, row); }

 private:
  const bool is_multilabel_;
};

}  // namespace

TargetOrError MakeClassTarget(const TargetContext& context) {
  if (!HasImageClasses(context.spec)) return nullptr;
  return std::make_unique<ClassTarget>(context.spec);
}

}  // namespace ladle
