#include "core/kernels/instruction_set.h"

#include <hwy/targets.h>

namespace ladle {

std::vector<std::string> InstructionSets() {
  std::vector<std::string> names;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    names.emplace_back(hwy::TargetName(target));
  }
  return names;
}

// Better targets have lower bits.
void LimitInstructionSet(size_t position) {
  hwy::DisableTargets(hwy::SupportedAndGeneratedTargets().at(position) - 1);
}

}  // namespace ladle
