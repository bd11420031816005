#include "core/kernels/resize_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace ladle {
namespace {

double Triangle(double distance) { return std::max(1 - distance, 0.0); }

// Keys' cubic, whose slope at distance 1 is kQuarters / 4.
template <int kQuarters>
double Cubic(double distance) {
  constexpr double kSlope = kQuarters / 4.0;
  if (distance < 1) return ((kSlope + 2) * distance - (kSlope + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * kSlope : 0;
}

// sin(angle) / angle, up to pi. The maths library's last bit depends on the CPU, and
// portable::SinDegrees() would take longer than the rest of a small resize.
double Sinc(double angle) {
  static constexpr auto kTerms = [] {
    std::array<double, 14> terms = {1};
    for (int n = 1; n < terms.size(); ++n) terms[n] = -terms[n - 1] / (2 * n * (2 * n + 1));
    return terms;
  }();
  // Even and odd terms apart, so that neither waits for the other.
  const double square = angle * angle;
  double even = 0;
  double odd = 0;
#pragma GCC unroll 7
  for (int n = kTerms.size() - 2; n >= 0; n -= 2) {
    even = even * (square * square) + kTerms[n];
    odd = odd * (square * square) + kTerms[n + 1];
  }
  return even + odd * square;
}

// Sinc(3a) * Sinc(a), by the formula for a triple angle.
double Lanczos3(double distance) {
  if (distance >= 3) return 0;
  const double angle = distance * (std::numbers::pi / 3);
  const double sinc = Sinc(angle);
  const double sine = sinc * angle;
  return sinc * sinc * (1 - sine * sine * (4.0 / 3));
}

// Sinc(4a) * Sinc(a), from half of a by the formulas for a double angle.
double Lanczos4(double distance) {
  if (distance >= 4) return 0;
  const double half_angle = distance * (std::numbers::pi / 8);
  const double half_sinc = Sinc(half_angle);
  const double half_sine_squared = half_sinc * half_angle * (half_sinc * half_angle);
  const double cosine = 1 - 2 * half_sine_squared;
  return half_sinc * half_sinc * (1 - half_sine_squared) * cosine * (2 * cosine * cosine - 1);
}

// Evaluates a filter at `count` taps, of which the first is `start` from the centre.
template <double (*kShape)(double)>
void Sample(double start, double narrowing, int count, double* weights) {
  for (int tap = 0; tap < count; ++tap) weights[tap] = kShape(std::abs((start + tap) * narrowing));
}

struct Shape {
  double radius;
  void (*sample)(double start, double narrowing, int count, double* weights);
};

Shape ShapeOf(Filter filter, bool antialias) {
  if (filter == Filter::kLinear) return {1, Sample<Triangle>};
  if (filter == Filter::kCubic) return {2, antialias ? Sample<Cubic<-2>> : Sample<Cubic<-3>>};
  return antialias ? Shape{3, Sample<Lanczos3>} : Shape{4, Sample<Lanczos4>};
}

// Rounds halves up, for values above -2^23, without a call into the maths library.
int32_t Round(double value) {
  constexpr int32_t kBias = 1 << 23;
  return static_cast<int32_t>(value + (kBias + 0.5)) - kBias;
}

// Where the filter of each destination pixel lies in the source.
struct Placement {
  Placement(ResizeAxis axis, Shape shape, bool antialias)
      : source(axis.source),
        scale(static_cast<double>(axis.source) / axis.whole),
        widening(antialias ? std::max(scale, 1.0) : 1.0),
        radius(shape.radius * widening) {}

  double Centre(int pixel) const { return (pixel + 0.5) * scale; }
  ResizeWeights::Taps TapsOf(int pixel) const {
    const int first = std::max(Round(Centre(pixel) - radius), 0);
    return {first, std::min(Round(Centre(pixel) + radius), source) - first};
  }

  int source;
  double scale;
  double widening;
  double radius;
};

}  // namespace

ResizeWeights::Taps ResizeWeights::Reach(ResizeAxis axis, Filter filter, bool antialias) {
  const Placement placement(axis, ShapeOf(filter, antialias), antialias);
  const int first = placement.TapsOf(axis.first).first;
  const Taps last = placement.TapsOf(axis.first + axis.count - 1);
  return {first, last.first + last.count - first};
}

void ResizeWeights::Compute(ResizeAxis axis, Filter filter, bool antialias, bool pillow_rounding) {
  const Shape shape = ShapeOf(filter, antialias);
  const Placement placement(axis, shape, antialias);
  const double radius = placement.radius;

  taps_.resize(axis.count);
  int max_taps = 0;
  for (int position = 0; position < axis.count; ++position) {
    taps_[position] = placement.TapsOf(axis.first + position);
    max_taps = std::max(max_taps, taps_[position].count);
  }
  // A window must choose between short and long weights as the whole axis would. Only a filter
  // that is widened can be long, and then the axis is shorter than the source.
  const bool others_matter = axis.count < axis.whole && placement.widening > 1;
  for (int pixel = 0; others_matter && pixel < axis.whole; ++pixel) {
    max_taps = std::max(max_taps, placement.TapsOf(pixel).count);
  }
  max_taps_ = max_taps;
  stride_ = max_taps + max_taps % 2;
  is_short_ = stride_ <= kMaxShortTaps && !pillow_rounding;
  unrounded_.resize(static_cast<size_t>(2 * radius) + 2);
  weights_.assign(axis.count * stride_, 0);

  const double one = 1 << (is_short() ? kShortBits : kLongBits);
  const double narrowing = 1 / placement.widening;
  for (int position = 0; position < axis.count; ++position) {
    const auto [first, count] = taps_[position];
    const double centre = placement.Centre(axis.first + position);
    // Pillow drops the taps beyond an edge, and OpenCV gives their weight to the edge. For a
    // triangle that comes to the same.
    const bool repeat_edge = !antialias && filter != Filter::kLinear;
    const int before = repeat_edge ? first - Round(centre - radius) : 0;
    const int after = repeat_edge ? Round(centre + radius) - (first + count) : 0;
    shape.sample(first - before + 0.5 - centre, narrowing, before + count + after,
                 unrounded_.data());
    double* unrounded = &unrounded_[before];
    for (int tap = 1; tap <= before; ++tap) unrounded[0] += unrounded[-tap];
    for (int tap = 0; tap < after; ++tap) unrounded[count - 1] += unrounded[count + tap];
    double total = 0;
    for (int tap = 0; tap < count; ++tap) total += unrounded[tap];

    const double to_fixed = one / total;
    int32_t* weights = &weights_[position * stride_];
    if (pillow_rounding) {
      for (int tap = 0; tap < count; ++tap) weights[tap] = Round(unrounded[tap] * to_fixed);
      continue;
    }
    // Rounding the running sum, not each weight, keeps flat areas flat.
    double sum = 0;
    int32_t assigned = 0;
    for (int tap = 0; tap < count; ++tap) {
      sum += unrounded[tap];
      weights[tap] = Round(sum * to_fixed) - assigned;
      assigned += weights[tap];
    }
  }
}

// The nearest source pixel for each position, with each library's own rounding errors.
std::vector<int> NearestPixels(ResizeAxis axis, bool like_pillow) {
  std::vector<int> pixels(axis.count);
  const double step = like_pillow ? static_cast<double>(axis.source) / axis.whole
                                  : 1 / (static_cast<double>(axis.whole) / axis.source);
  double centre = step / 2;
  for (int i = 0; like_pillow && i < axis.first; ++i) centre += step;
  for (int i = 0; i < axis.count; ++i, centre += step) {
    const double place = like_pillow ? centre : (axis.first + i) * step;
    pixels[i] = std::min(static_cast<int>(place), axis.source - 1);
  }
  return pixels;
}

}  // namespace ladle
