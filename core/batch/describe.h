#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "core/pipeline/catalog.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// What the pipeline will deliver to one rank.
absl::StatusOr<v1::PipelineDescription> Describe(const std::shared_ptr<const Pipeline>& pipeline,
                                                 int rank, int world_size);

// Whether the named pipeline can be served at all.
absl::Status CheckServable(const Catalog& catalog, const std::string& name);

// Logs each pipeline that cannot be served, and fails if that is all of them. If `strict`, fails
// for any one, and for any dataset that could not be opened.
absl::Status CheckWorthServing(const Catalog& catalog, bool strict);

}  // namespace ladle
