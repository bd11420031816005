#pragma once

#include <string>
#include <vector>

namespace ladle {

// Those that both this build and this CPU have, best first, such as "AVX3_DL", "AVX2", "SSE2".
std::vector<std::string> InstructionSets();

// Keeps all vector code from using any before the one at `position` in that list. Call before other
// threads run kernels. It changes the speed and never a byte.
void LimitInstructionSet(size_t position);

}  // namespace ladle
