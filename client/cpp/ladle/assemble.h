#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ladle/batch.h"
#include "ladle/borrower.h"
#include "ladle/v1/service.pb.h"

namespace ladle::client {

using MessageReader = absl::FunctionRef<absl::Status(v1::StreamBatchesResponse&)>;

// A batch whose header has come.
struct Arrival {
  v1::BatchHeader header;
  // If the server has lent the batch: its memory, and where each chunked tensor starts in that.
  Borrower::Lease lease = {};
  std::vector<int64_t> offsets = {};
};

// Waits for the next batch, which must then be assembled or skipped. `borrower` may be null.
absl::StatusOr<Arrival> ReadHeader(MessageReader read, Borrower* borrower);

// Puts the batch's tensors into `batch`, which must have no lent bytes, and finishes compact images
// if asked to.
absl::Status Assemble(MessageReader read, const Arrival& arrival, bool finish, Batch& batch);

absl::Status Skip(MessageReader read, const Arrival& arrival);

}  // namespace ladle::client
