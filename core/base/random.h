#pragma once

#include <cmath>
#include <cstdint>

#include "absl/numeric/int128.h"
#include "core/base/portable_math.h"

namespace ladle {

// A bijection that spreads every input bit over the output (SplitMix64's finaliser).
constexpr uint64_t Scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Random numbers that depend only on a path of keys, as in Rng(seed).Fork(source).Fork(position).
// The distributions are written out here because libraries may change theirs between releases.
// Any change to them needs a new kPixelVersion.
class Rng {
 public:
  explicit Rng(uint64_t seed) : key_(Scramble(seed + kGoldenRatio)) {}

  // An independent generator, the same however much has been drawn from this one.
  Rng Fork(uint64_t key) const { return Rng(key_ ^ Scramble(key + 0x6a09e667f3bcc909)); }

  uint64_t Bits() { return Scramble(key_ + ++draws_ * kGoldenRatio); }

  // In [0, limit). The bias is below limit / 2^64.
  template <typename Integer>
  Integer Below(Integer limit) {
    return static_cast<Integer>(
        absl::Uint128High64(absl::uint128(Bits()) * static_cast<uint64_t>(limit)));
  }

  // In [0, 1).
  double Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }
  double Uniform(double low, double high) { return low + (high - low) * Uniform(); }
  double LogUniform(double low, double high) {
    return portable::Exp(Uniform(portable::Log(low), portable::Log(high)));
  }

  bool Chance(double probability) { return Uniform() < probability; }
  double Sign() { return Chance(0.5) ? -1 : 1; }

  // Mean 0, deviation 1, by the Box-Muller transform.
  double Normal() {
    const double radius = std::sqrt(-2 * portable::Log(1 - Uniform()));
    return radius * portable::SinDegrees(Uniform(0, 360));
  }

 private:
  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  uint64_t key_;
  uint64_t draws_ = 0;
};

}  // namespace ladle
