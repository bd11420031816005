#pragma once

#include <string>

#include "absl/status/status.h"
#include "core/ops/custom_op.h"

namespace ladle {

// How commands that need no server name a pipeline.
struct ConfigPipeline {
  std::string config_path;
  std::string name;
  std::string overrides;
};

// `ladle dump`
absl::Status Dump(const ConfigPipeline& pipeline, const CustomOps& custom_ops);

}  // namespace ladle
