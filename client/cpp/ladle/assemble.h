#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ladle/batch.h"
#include "ladle/v1/service.pb.h"

namespace ladle::client {

using MessageReader = absl::FunctionRef<absl::Status(v1::StreamBatchesResponse&)>;

// Reads one batch's header and chunks into `batch`, and finishes compact images if asked to.
absl::Status Assemble(MessageReader read, bool finish, Batch& batch);

}  // namespace ladle::client
