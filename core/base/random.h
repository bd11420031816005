#pragma once

#include <cmath>
#include <cstdint>
#include <span>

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
  // An index, by chances that add up to 1. One whose chance is 0 is never drawn.
  size_t Pick(std::span<const double> chances) {
    double left = Uniform();
    size_t picked = 0;
    for (size_t i = 0; i < chances.size(); ++i) {
      if (chances[i] > 0 && left >= 0) picked = i;
      left -= chances[i];
    }
    return picked;
  }
  double Sign() { return Chance(0.5) ? -1 : 1; }

  // Mean 0, deviation 1, by the Box-Muller transform.
  double Normal() {
    const double radius = std::sqrt(-2 * portable::Log(1 - Uniform()));
    return radius * portable::SinDegrees(Uniform(0, 360));
  }

  // Beta(alpha, alpha), for any alpha above 0.
  double SymmetricBeta(double alpha) {
    const double own = LogOfGamma(alpha);
    return 1 / (1 + portable::Exp(LogOfGamma(alpha) - own));
  }

 private:
  // The logarithm of a Gamma(shape) variate, which itself underflows for small shapes. This is
  // Marsaglia and Tsang's method for shape + 1, followed by the step back down to shape.
  double LogOfGamma(double shape) {
    const double d = shape + 2.0 / 3;
    while (true) {
      const double x = Normal();
      const double root = 1 + x / std::sqrt(9 * d);
      if (root <= 0) continue;
      const double v = root * root * root;
      if (portable::Log(1 - Uniform()) < x * x / 2 + d * (1 - v + portable::Log(v))) {
        return portable::Log(d * v) + portable::Log(1 - Uniform()) / shape;
      }
    }
  }

  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  uint64_t key_;
  uint64_t draws_ = 0;
};

}  // namespace ladle
