// From a batch's rows to its named fields, and from those to its header.

#pragma once

#include "absl/status/statusor.h"
#include "core/batch/batch.h"
#include "core/batch/layout.h"
#include "core/fields/field.h"
#include "ladle/v1/plan.pb.h"

namespace ladle {

// The fields before `batch_transforms`. The images point into `batch`; without one, no field has
// elements.
absl::StatusOr<Fields> GatherFields(const Pipeline& pipeline, const BatchLayout& layout,
                                    const Batch* batch);

// The field as the receiver will have it, without its elements.
v1::Tensor TensorOf(const Pipeline& pipeline, const BatchLayout& layout, const std::string& name,
                    const Field& field);

// Fills in the batch's header and payloads from its fields.
absl::Status WriteHeader(const Pipeline& pipeline, const BatchLayout& layout, Batch& batch);

}  // namespace ladle
