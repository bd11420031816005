#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ladle/batch.h"
#include "ladle/v1/service.pb.h"

namespace ladle::client {

using MessageReader = absl::FunctionRef<absl::Status(v1::StreamBatchesResponse&)>;

// Waits for the next batch, which must then be assembled or skipped.
absl::StatusOr<v1::BatchHeader> ReadHeader(MessageReader read);

// Reads the header's chunks into `batch`, and finishes compact images if asked to.
absl::Status Assemble(MessageReader read, const v1::BatchHeader& header, bool finish, Batch& batch);

absl::Status Skip(MessageReader read, const v1::BatchHeader& header);

}  // namespace ladle::client
