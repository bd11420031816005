#pragma once

#include <grpcpp/support/status.h>

#include "core/pipeline/catalog.h"
#include "core/scheduling/worker_pool.h"
#include "server/metrics.h"
#include "server/open_streams.h"

namespace ladle {

// What the RPCs work with. It all outlives the last of them.
struct Backend {
  Catalog& catalog;
  WorkerPool& pool;
  Metrics& metrics;
  OpenStreams& open_streams;
  size_t prefetch_bytes;
};

inline grpc::Status ToGrpc(const absl::Status& status) {
  // The message travels percent-encoded in a header, and clients refuse those over 8 KiB.
  constexpr size_t kMaxMessageBytes = 2500;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxMessageBytes))};
}

// Requests leave it out to mean 1.
inline int WorldSizeOrOne(int world_size) { return world_size == 0 ? 1 : world_size; }

}  // namespace ladle
