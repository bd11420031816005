#pragma once

#include <memory>

#include "core/batch/batch.h"
#include "ladle/v1/service.pb.h"

namespace ladle {

// Far below the 4 MiB that clients accept by default, and small enough to stay in their caches.
inline constexpr size_t kChunkBytes = 1 << 20;

// Turns a batch into its header and chunks. The chunks point into the batch's memory and keep it
// alive for as long as the transport holds them.
class BatchMessages {
 public:
  explicit BatchMessages(std::shared_ptr<const Batch> batch) : batch_(std::move(batch)) {}

  const Batch& batch() const { return *batch_; }
  bool Done() const { return header_sent_ && payload_ == batch_->payloads.size(); }

  // Only while not Done().
  v1::StreamBatchesResponse Next();

 private:
  std::shared_ptr<const Batch> batch_;
  bool header_sent_ = false;
  size_t payload_ = 0;
  size_t offset_ = 0;
};

}  // namespace ladle
