#pragma once

#include <cstdint>
#include <string>

#include "server/cli/dump.h"

namespace ladle {

struct PreviewOptions {
  ConfigPipeline pipeline;
  std::string output = "preview.png";
  int64_t step = 0;
  int rank = 0;
  int world_size = 1;
  int rows = 32;
  std::string cache_dir;
};

// `ladle preview`
absl::Status Preview(const PreviewOptions& options, const CustomOps& custom_ops);

}  // namespace ladle
