#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/random.h"
#include "core/fields/field.h"
#include "ladle/v1/explain.pb.h"

namespace ladle {

// Asks batch ops to tell what they did to one row.
struct RowNotes {
  int row;
  v1::RowExplanation& explanation;
};

// One entry of `batch_transforms`, with its parameters checked. Thread-safe.
struct BatchOp {
  // Works on fields with or without elements. `notes` may be null.
  std::function<absl::Status(Fields& fields, Rng rng, RowNotes* notes)> run;
  // Those that it reads or changes.
  std::vector<std::string> inputs;
  // For explanations.
  std::string arguments;
};

}  // namespace ladle
