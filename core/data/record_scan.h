#pragma once

#include <cstdint>
#include <span>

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

// Records that follow one another.
struct RecordRun {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  bool operator==(const RecordRun&) const = default;
};

// The same for some records, which must be whole shards if the reader has any. With kAllFields
// nothing is cut short.
absl::StatusOr<ScanDamage> ScanRuns(
    const Reader& reader, std::span<const RecordRun> runs, Wanted wanted, int threads,
    absl::FunctionRef<absl::Status(int64_t index, const Record&)> visit);

}  // namespace ladle
