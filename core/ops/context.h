#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "core/kernels/convert.h"
#include "core/ops/asset.h"
#include "core/ops/custom_op.h"

namespace ladle {

// What a server has that ops can refer to by name.
struct OpResources {
  std::map<std::string, Asset> assets;
  CustomOps custom_ops;
};

// What ops are told while one pipeline is being built.
class OpContext {
 public:
  // `resources` must outlive the context, but not the ops.
  OpContext(const OpResources& resources, const TensorFormat& format, bool has_objects = false,
            bool has_masks = false)
      : resources_(resources), format_(format), has_objects_(has_objects), has_masks_(has_masks) {}

  // Of the pipeline's images, before any normalisation.
  const TensorFormat& format() const { return format_; }
  // Whether the pipeline has `detection`.
  bool has_objects() const { return has_objects_; }
  // Whether it has `segmentation`.
  bool has_masks() const { return has_masks_; }

  absl::StatusOr<const Asset*> UseAsset(const std::string& name);
  absl::StatusOr<const CustomOp*> UseCustomOp(const std::string& name);
  // The version of everything that was used, for the plan.
  const std::map<std::string, std::string>& used() const { return used_; }

 private:
  const OpResources& resources_;
  TensorFormat format_;
  bool has_objects_;
  bool has_masks_;
  std::map<std::string, std::string> used_;
};

}  // namespace ladle
