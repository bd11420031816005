#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "core/base/random.h"
#include "core/transforms/recipe.h"

namespace ladle {

// Empty where the size differs from image to image.
using StaticSize = std::optional<Size>;

// One entry of a `transforms` list, with its parameters checked. Thread-safe.
class Op {
 public:
  virtual ~Op() = default;

  // Runs before the first batch. Fails if the op makes no sense on images of this size.
  virtual absl::StatusOr<StaticSize> OutputSize(StaticSize input) const { return input; }

  // Adds this op's edits for one image. `rng` belongs to this op and this row alone.
  virtual absl::Status Choose(Rng& rng, Recipe& recipe) const = 0;
};

using OpOrError = absl::StatusOr<std::unique_ptr<const Op>>;

}  // namespace ladle
