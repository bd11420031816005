// Reads the `sub_policies` of any family.

#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/config/checks.h"
#include "ladle/v1/ops/policies.pb.h"

namespace ladle {

// `read_step` turns a v1::PolicyStep into an absl::StatusOr<Step>.
template <typename Step>
absl::StatusOr<std::vector<std::vector<Step>>> ReadSubPolicies(
    const google::protobuf::RepeatedPtrField<v1::SubPolicy>& specs, const auto& read_step) {
  constexpr int kMaxSubPolicies = 1000;
  constexpr int kMaxSteps = 64;
  LADLE_RETURN_IF_ERROR(
      CheckRange("the number of sub_policies", specs.size(), {0, kMaxSubPolicies}));
  std::vector<std::vector<Step>> policy;
  for (const v1::SubPolicy& spec : specs) {
    const std::string place = absl::StrCat("sub_policies[", policy.size(), "]");
    LADLE_RETURN_IF_ERROR(
        At(place, CheckRange("the number of steps", spec.steps_size(), {1, kMaxSteps})));
    std::vector<Step>& steps = policy.emplace_back();
    for (int i = 0; i < spec.steps_size(); ++i) {
      LADLE_ASSIGN_OR_RETURN(steps.emplace_back(),
                             At(absl::StrCat(place, ".steps[", i, "]"), read_step(spec.steps(i))));
    }
  }
  return policy;
}

}  // namespace ladle
