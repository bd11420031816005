#pragma once

#include <string>

#include "absl/status/status.h"
#include "core/ops/custom_op.h"

namespace ladle {

struct IndexOptions {
  std::string config_path;
  std::string cache_dir;
  // 0 follows the CPU quota.
  int threads = 0;
  CustomOps custom_ops;
};

// `ladle index`: fills the cache for all of a config's datasets and lists their bad records. Does
// all that it can, then fails if anything was wrong.
absl::Status Index(const IndexOptions& options);

}  // namespace ladle
