// The same records may have other hashes elsewhere, as in a bucket that they have left. A server
// works with its own, so that all else may simply compare hashes, and a run keeps those that it
// began with, so that replicas agree on its plans.

#pragma once

#include "absl/status/statusor.h"
#include "core/pipeline/catalog.h"

namespace ladle {

// Gives the plan this server's hash wherever it has one of the records that the same source of
// `spec` reads here. It may have to read a whole dataset.
absl::StatusOr<v1::Plan> WithOwnHashes(const Catalog& catalog, const v1::Pipeline& spec,
                                       v1::Plan plan);

// Undoes that in a `plan` that follows from `before`.
void RestoreHashes(const Catalog& catalog, const v1::Plan& before, v1::Plan& plan);

}  // namespace ladle
