#include "core/kernels/resize_weights.h"

#include <algorithm>
#include <cmath>

namespace ladle {
namespace {

constexpr double kTriangleRadius = 1;

double Triangle(double distance) { return std::max(1 - std::abs(distance), 0.0); }

// Rounds halves up, for values above -2^23, without a call into the maths library.
int32_t Round(double value) {
  constexpr int32_t kBias = 1 << 23;
  return static_cast<int32_t>(value + (kBias + 0.5)) - kBias;
}

}  // namespace

void ResizeWeights::Compute(int source_size, int destination_size, bool antialias) {
  const double scale = static_cast<double>(source_size) / destination_size;
  const double widening = antialias ? std::max(scale, 1.0) : 1.0;
  const double radius = kTriangleRadius * widening;

  taps_.resize(destination_size);
  int max_taps = 0;
  for (int position = 0; position < destination_size; ++position) {
    const double centre = (position + 0.5) * scale;
    const int first = std::max(Round(centre - radius), 0);
    taps_[position] = {first, std::min(Round(centre + radius), source_size) - first};
    max_taps = std::max(max_taps, taps_[position].count);
  }
  max_taps_ = max_taps;
  stride_ = max_taps + max_taps % 2;
  weights_.assign(destination_size * stride_, 0);

  const double one = 1 << (is_short() ? kShortBits : kLongBits);
  const double narrowing = 1 / widening;
  for (int position = 0; position < destination_size; ++position) {
    const auto [first, count] = taps_[position];
    const double start = first + 0.5 - (position + 0.5) * scale;
    const auto filter = [&](int tap) { return Triangle((start + tap) * narrowing); };
    double total = 0;
    for (int tap = 0; tap < count; ++tap) total += filter(tap);

    // Rounding the running sum, not each weight, keeps flat areas flat.
    const double to_fixed = one / total;
    int32_t* weights = &weights_[position * stride_];
    double sum = 0;
    int32_t assigned = 0;
    for (int tap = 0; tap < count; ++tap) {
      sum += filter(tap);
      weights[tap] = Round(sum * to_fixed) - assigned;
      assigned += weights[tap];
    }
  }
}

}  // namespace ladle
