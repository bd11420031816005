#pragma once

#include "absl/status/statusor.h"
#include "core/fields/field.h"

namespace ladle {

// A new field of the same shape. Fractions are dropped, integers wrap around and NaN becomes 0;
// strings are the shortest decimals that read back as the same value.
absl::StatusOr<Field> Cast(const Field& field, v1::DataType dtype);

}  // namespace ladle
