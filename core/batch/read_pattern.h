// What a pipeline's orders mean for storage.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/batch/layout.h"
#include "core/pipeline/pipeline.h"
#include "core/storage/cache/cache.h"

namespace ladle {

struct ReadOrder;

// How one rank goes through each source.
std::vector<ReadOrder> ReadOrdersOf(const Pipeline& pipeline, const Slice& slice);

// Whether any source lies in a bucket or on a network mount.
bool ReadsSlowStorage(const Pipeline& pipeline);

// See PipelineDescription.stretch_steps. It is the same for all ranks, and for all replicas that
// read the same files.
int64_t StretchSteps(const Pipeline& pipeline);

// See PipelineDescription.advice.
std::vector<std::string> ReadingAdvice(const Pipeline& pipeline, const Cache& cache);

}  // namespace ladle
