#pragma once

#include <memory>

#include "core/scheduling/memory_budget.h"
#include "core/scheduling/task_threads.h"
#include "core/scheduling/worker_pool.h"
#include "server/live_catalog.h"
#include "server/metrics/metrics.h"
#include "server/rpc/gate.h"
#include "server/rpc/lender.h"
#include "server/rpc/open_streams.h"

namespace ladle {

// What the RPCs work with. It all outlives the last of them.
struct Backend {
  const LiveCatalog& catalog;
  WorkerPool& pool;
  // Where pipelines are built and streams are opened, which may wait for storage.
  TaskThreads& openers;
  std::shared_ptr<MemoryBudget> budget;
  Gate& gate;
  Metrics& metrics;
  OpenStreams& open_streams;
  KeptBatches& kept_batches;
  size_t prefetch_bytes;
};

// Requests leave it out to mean 1.
inline int WorldSizeOrOne(int world_size) { return world_size == 0 ? 1 : world_size; }

}  // namespace ladle
