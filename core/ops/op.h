#pragma once

#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "core/base/random.h"
#include "core/render/recipe.h"

namespace ladle {

// Empty where the size differs from image to image.
using StaticSize = std::optional<Size>;

// One entry of a `transforms` list, with its parameters checked. Both functions must be
// thread-safe.
struct Op {
  // Adds this op's edits for one image. `rng` belongs to this op and this row alone.
  std::function<absl::Status(Rng& rng, Recipe& recipe)> choose;
  // Runs before the first batch. Fails if the op makes no sense on images of this size.
  std::function<absl::StatusOr<StaticSize>(StaticSize input)> output_size = std::identity();
  // Whether it acts on boxes, and so makes sense only with `detection`.
  bool needs_objects = false;
};

using OpOrError = absl::StatusOr<Op>;

// An op whose `choose` cannot fail, and so returns nothing.
template <typename Choose>
Op InfallibleOp(Choose choose) {
  return {[choose = std::move(choose)](Rng& rng, Recipe& recipe) {
    choose(rng, recipe);
    return absl::OkStatus();
  }};
}

// Gives `op` an output size that follows from the input's alone.
inline Op WithOutputSize(Op op, std::function<Size(Size)> size_of) {
  op.output_size = [size_of = std::move(size_of)](StaticSize input) {
    return input ? StaticSize(size_of(*input)) : std::nullopt;
  };
  return op;
}

// Gives `op` an output size that is always the same.
inline Op WithOutputSize(Op op, StaticSize size) {
  op.output_size = [size](StaticSize) { return size; };
  return op;
}

}  // namespace ladle
