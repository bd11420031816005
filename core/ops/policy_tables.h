// The published AutoAugment policies (Cubuk et al., 2019), and those that Model Garden added.

#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ops/primitives.h"

namespace ladle {

struct PolicyStep {
  Primitive op;
  double probability;
  double level;
};
using SubPolicy = std::vector<PolicyStep>;
using Policy = std::vector<SubPolicy>;

// By Model Garden's name.
absl::StatusOr<Policy> NamedPolicy(std::string_view name);

}  // namespace ladle
