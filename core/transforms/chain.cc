#include "core/transforms/chain.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/transforms/cutout.h"
#include "core/transforms/geometry.h"
#include "core/transforms/parameters.h"
#include "core/transforms/rand_augment.h"

namespace ladle {
namespace {

constexpr int kMaxOps = 256;

absl::StatusOr<ScaleOffset> ReadNormalization(const v1::Normalize& spec) {
  LADLE_RETURN_IF_ERROR(CheckList("mean", spec.mean(), {1, kChannels}, {0, 255}));
  LADLE_RETURN_IF_ERROR(CheckList("std", spec.std(), {1, kChannels}, Range::Above(0, 255)));
  if (std::ranges::max(spec.mean()) <= 1 && std::ranges::max(spec.std()) < 1) {
    return Invalid("mean and std are for pixels from 0 to 1, but pixels here go from 0 to 255; ",
                   "multiply both by 255");
  }
  ScaleOffset result;
  for (int c = 0; c < kChannels; ++c) {
    const double deviation = spec.std(c % spec.std_size());
    result.scale[c] = 1 / deviation;
    result.offset[c] = (0 - spec.mean(c % spec.mean_size())) / deviation;
  }
  return result;
}

OpOrError MakeOp(const v1::Transform& spec) {
  switch (spec.op_case()) {
    case v1::Transform::kRandomResizedCrop:
      return ladle::MakeOp(spec.random_resized_crop());
    case v1::Transform::kCenterCrop:
      return ladle::MakeOp(spec.center_crop());
    case v1::Transform::kResize:
      return ladle::MakeOp(spec.resize());
    case v1::Transform::kRandomCrop:
      return ladle::MakeOp(spec.random_crop());
    case v1::Transform::kRandomFlip:
      return ladle::MakeOp(spec.random_flip());
    case v1::Transform::kCutout:
      return ladle::MakeOp(spec.cutout());
    case v1::Transform::kRandAugment:
      return ladle::MakeOp(spec.rand_augment());
    default:
      return Invalid("names no op");
  }
}

}  // namespace

absl::StatusOr<OpChain> OpChain::Create(const TransformList& transforms, const std::string& place) {
  LADLE_RETURN_IF_ERROR(
      At(place, CheckRange("the number of ops", transforms.size(), {0, kMaxOps})));
  OpChain chain;
  for (int i = 0; i < transforms.size(); ++i) {
    const v1::Transform& spec = transforms[i];
    std::string op_place = absl::StrCat(place, "[", i, "]");
    if (const auto* field = v1::Transform::descriptor()->FindFieldByNumber(spec.op_case())) {
      absl::StrAppend(&op_place, ".", field->name());
    }
    if (chain.normalization_) return Invalid(op_place, ": no op can follow normalize");
    if (spec.has_normalize()) {
      LADLE_ASSIGN_OR_RETURN(chain.normalization_,
                             At(op_place, ReadNormalization(spec.normalize())));
    } else if (!spec.has_identity()) {
      LADLE_ASSIGN_OR_RETURN(auto op, At(op_place, MakeOp(spec)));
      chain.links_.push_back({std::move(op), i, op_place});
    }
  }
  return chain;
}

absl::StatusOr<StaticSize> OpChain::OutputSize(StaticSize input) const {
  for (const Link& link : links_) {
    LADLE_ASSIGN_OR_RETURN(input, At(link.place, link.op->OutputSize(input)));
  }
  return input;
}

absl::Status OpChain::Choose(const Rng& rng, Recipe& recipe) const {
  for (const Link& link : links_) {
    Rng own = rng.Fork(link.position);
    LADLE_RETURN_IF_ERROR(At(link.place, link.op->Choose(own, recipe)));
  }
  return absl::OkStatus();
}

}  // namespace ladle
