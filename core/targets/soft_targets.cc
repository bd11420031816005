#include "core/targets/soft_targets.h"

#include <algorithm>
#include <numeric>

#include "core/base/portable_math.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/labels/image_classes.h"

namespace ladle {

void WriteSoftTarget(const Prediction& prediction, const v1::SoftTargets& spec,
                     std::span<float> target) {
  if (prediction.probabilities.empty()) {
    std::ranges::fill(target, 0);
    return;
  }
  std::vector<double> listed(prediction.probabilities.begin(), prediction.probabilities.end());
  const auto sum_of_listed = [&] { return std::accumulate(listed.begin(), listed.end(), 0.0); };
  const double unlisted = target.size() - listed.size();
  // Less than this is the rounding of float32, which a high temperature would blow up.
  constexpr double kNegligible = 1e-6;
  const double left_over = 1 - sum_of_listed();
  double other = unlisted > 0 && left_over > kNegligible ? left_over / unlisted : 0;

  if (spec.has_temperature() && spec.temperature() != 1) {
    // Relative to the largest, so that not all of them can vanish.
    const double largest = std::max(std::ranges::max(listed), other);
    const auto tempered = [&](double value) {
      if (value == 0) return 0.0;
      const double exponent = portable::Log(value / largest) / spec.temperature();
      return exponent < -100 ? 0 : portable::Exp(exponent);
    };
    std::ranges::transform(listed, listed.begin(), tempered);
    other = tempered(other);
  }

  const double total = sum_of_listed() + other * unlisted;
  const double smoothing = total > 0 ? spec.label_smoothing() : 1;
  const double scale = total > 0 ? (1 - smoothing) / total : 0;
  const double spread = smoothing / target.size();
  if (unlisted > 0) std::ranges::fill(target, other * scale + spread);
  for (size_t i = 0; i < listed.size(); ++i) {
    target[prediction.classes.empty() ? i : prediction.classes[i]] = listed[i] * scale + spread;
  }
}

namespace {

class SoftTarget final : public Target {
 public:
  explicit SoftTarget(const v1::Pipeline& pipeline) : spec_(pipeline.soft_targets()) {
    columns_ = {{"target", {v1::DATA_TYPE_FLOAT32, {pipeline.num_classes()}}}};
  }

  absl::Status Write(const Sample& sample, std::span<const ViewScene>,
                     RowWriter row) const override {
    WriteSoftTarget(sample.prediction, spec_,
                    std::span(reinterpret_cast<float*>(row(0)), columns_[0].row.elements()));
    return absl::OkStatus();
  }

  absl::Status WritePadding(RowWriter row) const override { return Write({}, {}, row); }

 private:
  const v1::SoftTargets spec_;
};

}  // namespace

absl::Status CheckSoftTargetSettings(const v1::Pipeline& pipeline) {
  if (!pipeline.has_soft_targets()) return absl::OkStatus();
  if (pipeline.is_multilabel() || !HasImageClasses(pipeline)) {
    return Invalid("soft_targets cannot go with is_multilabel or detection, nor with segmentation");
  }
  const v1::SoftTargets& spec = pipeline.soft_targets();
  absl::Status status = LADLE_NUMBER(spec, temperature, 1, {1e-3, 1e3}).status();
  status.Update(LADLE_NUMBER(spec, label_smoothing, 0, kProbability).status());
  return At("soft_targets", status);
}

TargetOrError MakeSoftTarget(const TargetContext& context) {
  return context.spec.has_soft_targets() ? std::make_unique<SoftTarget>(context.spec) : nullptr;
}

}  // namespace ladle
