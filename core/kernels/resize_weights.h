// The filter of Resize() along one axis, as a table of fixed-point weights.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/kernels/resize.h"

namespace ladle {

// One axis of a resize, of whose `whole` destination pixels the `count` from `first` are wanted.
struct ResizeAxis {
  int source;
  int whole;
  int first;
  int count;

  bool stays() const { return source == whole; }
};

// The source pixel that each wanted one takes under kNearest, in Pillow or else in OpenCV.
std::vector<int> NearestPixels(ResizeAxis axis, bool like_pillow);

// Which source pixels each destination pixel reads, and their weights, which may be negative and
// sum to one. Reuses its memory from one table to the next. Not thread-safe.
class ResizeWeights {
 public:
  // Short filters use 16-bit arithmetic, where each tap adds an error of up to 3/128 of a level
  // over both axes. This many keep the total under half a level, and so the result within one level
  // of Pillow's, which is itself up to one level from the exact value.
  static constexpr int kMaxShortTaps = 20;
  // The weights' fractional bits.
  static constexpr int kShortBits = 14;
  static constexpr int kLongBits = 22;

  struct Taps {
    int first;
    int count;
  };

  // `filter` is not kNearest. `pillow_rounding` gives long weights, each rounded on its own as in
  // Pillow. Otherwise they sum to exactly one.
  void Compute(ResizeAxis axis, Filter filter, bool antialias, bool pillow_rounding);
  // The source pixels that the wanted ones read between them.
  static Taps Reach(ResizeAxis axis, Filter filter, bool antialias);

  bool is_short() const { return is_short_; }
  int max_taps() const { return max_taps_; }
  // Positions count from the first wanted pixel.
  Taps taps(int position) const { return taps_[position]; }
  // Padded with zeros to max_taps(), rounded up to an even number.
  const int32_t* weights(int position) const { return &weights_[position * stride_]; }
  size_t bytes() const {
    return taps_.capacity() * sizeof(Taps) + weights_.capacity() * sizeof(int32_t) +
           unrounded_.capacity() * sizeof(double);
  }

 private:
  std::vector<Taps> taps_;
  std::vector<int32_t> weights_;
  std::vector<double> unrounded_;  // Of one position.
  bool is_short_ = true;
  ptrdiff_t stride_ = 0;
  int max_taps_ = 0;
};

}  // namespace ladle
