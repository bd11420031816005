// Lets the processes that share an `--index-dir` read each shard once between them.

#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/storage/storage.h"

namespace ladle {

// The cache counts its files over and over, so above this the shared folder alone has the indexes.
inline constexpr size_t kMaxLocalIndexes = 4096;
Cache SharedIfAny(const Cache& cache);

// Whether a piece of work may go through its shard, or must make do with what has been stored.
enum class MayRead { kNo, kYes };

// Calls `attempt` with each number below `count`, from several threads, until it has given true for
// it. With MayRead::kYes it must, and should store its result for the others. `name_of` gives the
// same for a piece in every process. Stops at the first error.
//
// A process claims a piece with a file in the shared folder, and rewrites that while it works. The
// others do the remaining pieces, and then wait for its result. A claim only saves work and guards
// nothing: one that has stopped changing, or has lasted too long, is taken over, and where none can
// be written, everybody reads.
absl::Status ShareWork(const Storage& storage, int threads, int64_t count,
                       absl::FunctionRef<std::string(int64_t)> name_of,
                       absl::FunctionRef<absl::StatusOr<bool>(int64_t, MayRead)> attempt);

}  // namespace ladle
