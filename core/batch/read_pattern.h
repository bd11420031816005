// What a pipeline's orders mean for storage.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/batch/layout.h"
#include "core/pipeline/pipeline.h"
#include "core/storage/cache/cache.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {

struct ReadPattern {
  // How one rank goes through each source.
  std::vector<ReadOrder> orders;
  // Whether any source lies in a bucket or on a network mount.
  bool is_slow = false;
  // See PipelineDescription.stretch_steps. It is the same for all ranks, and for all replicas that
  // read the same files.
  int64_t stretch_steps = 0;
};

ReadPattern ReadPatternOf(const Pipeline& pipeline, const Slice& slice);

// See PipelineDescription.advice.
std::vector<std::string> ReadingAdvice(const Pipeline& pipeline, const Cache& cache);

}  // namespace ladle
