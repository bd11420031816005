#pragma once

#include <cstdint>

#include "core/base/random.h"

namespace ladle {

// How a source's positions fall into batches: each step takes `count` of them, one a lane.
struct Lanes {
  int64_t count = 1;
  // Where the first position lies, counted from lane 0 of step 0.
  int64_t start = 0;
};

// The record at `offset` in one pass of the order of shuffled runs. In each stretch of `run_length`
// steps, counted from step 0, each lane reads one run of neighbouring records. Where the pass
// begins or ends within a stretch, the runs are shorter. So each record comes once, and no step has
// two records of a run. Takes constant time.
int64_t RecordInRuns(int64_t num_records, int64_t run_length, Lanes lanes, Rng rng, int64_t offset);

}  // namespace ladle
