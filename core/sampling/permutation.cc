#include "core/sampling/permutation.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ladle {
namespace {

// Narrower Feistel networks reach some orders noticeably more often than others.
constexpr int kMinHalfBits = 3;

}  // namespace

Permutation::Permutation(int64_t size, Rng rng)
    : size_(size), half_bits_(std::max<int>(kMinHalfBits, (std::bit_width(size_ - 1) + 1) / 2)) {
  for (uint64_t& key : round_keys_) key = rng.Bits();
}

// A Feistel network permutes a power of four; repeating it until the value is in range again
// permutes the range.
int64_t Permutation::operator()(int64_t position) const {
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  uint64_t value = position;
  do {
    uint64_t high = value >> half_bits_;
    uint64_t low = value & mask;
    // Adding, unlike exclusive or, makes odd permutations as well as even ones.
    for (const uint64_t key : round_keys_) {
      high = std::exchange(low, (high + Scramble(low ^ key)) & mask);
    }
    value = high << half_bits_ | low;
  } while (value >= size_);
  return value;
}

}  // namespace ladle
