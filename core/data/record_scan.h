#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/data/reader.h"

namespace ladle {

// The bad records that a scan passed over.
struct ScanDamage {
  int64_t count = 0;
  // It names the place.
  absl::Status first = {};
};

// Calls `visit` with every record, without its image, from several threads at once. Goes on after a
// bad record, but stops at any other error, and adds its place. Masks and other long binary values
// may be cut short too.
absl::StatusOr<ScanDamage> ScanFields(
    const Reader& reader, int threads,
    absl::FunctionRef<absl::Status(int64_t index, const Record&)> visit);

}  // namespace ladle
