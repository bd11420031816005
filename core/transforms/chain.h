#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/kernels/convert.h"
#include "core/transforms/op.h"
#include "ladle/v1/transforms.pb.h"

namespace ladle {

using TransformList = google::protobuf::RepeatedPtrField<v1::Transform>;

// A `transforms` list, checked and ready to run. Thread-safe.
class OpChain {
 public:
  // `place` names the list in messages, as in "views.weak.transforms".
  static absl::StatusOr<OpChain> Create(const TransformList& transforms, const std::string& place);

  absl::StatusOr<StaticSize> OutputSize(StaticSize input) const;

  // Gives each op its own fork of `rng`, so that changing one op leaves the others' draws alone.
  absl::Status Choose(const Rng& rng, Recipe& recipe) const;

  // From a closing `normalize`, which is done as the pixels become a tensor.
  const std::optional<ScaleOffset>& normalization() const { return normalization_; }

 private:
  struct Link {
    std::unique_ptr<const Op> op;
    int position;
    std::string place;
  };

  std::vector<Link> links_;
  std::optional<ScaleOffset> normalization_;
};

}  // namespace ladle
