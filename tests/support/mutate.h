#pragma once

#include <string>

#include "core/base/random.h"

namespace ladle {

// Damages `bytes` in a few random ways, for fuzzing a parser.
inline std::string Mutated(std::string bytes, Rng& rng) {
  for (int changes = 1 + rng.Below(3); changes > 0 && !bytes.empty(); --changes) {
    const size_t at = rng.Below(bytes.size());
    switch (rng.Below(5)) {
      case 0:
        bytes[at] = static_cast<char>(bytes[at] ^ 1 << rng.Below(8));
        break;
      case 1:
        bytes[at] = static_cast<char>(rng.Bits());
        break;
      case 2:
        bytes.erase(at, 1 + rng.Below(8));
        break;
      case 3:
        bytes.insert(at, bytes.substr(rng.Below(bytes.size()), 1 + rng.Below(16)));
        break;
      default:
        if (rng.Chance(0.3)) bytes.resize(at);
    }
  }
  return bytes;
}

}  // namespace ladle
