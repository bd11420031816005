#pragma once

#include <array>
#include <cstdint>

#include "core/base/random.h"

namespace ladle {

// A random order of 0 to size - 1, any element of which takes constant time and no memory.
class Permutation {
 public:
  Permutation(int64_t size, Rng rng);

  int64_t operator()(int64_t position) const;

 private:
  uint64_t size_;
  int half_bits_;
  std::array<uint64_t, 12> round_keys_ = {};
};

}  // namespace ladle
