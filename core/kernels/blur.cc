#include "core/kernels/blur.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/blur.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

// Each row is filtered vertically into a line, then horizontally out of it. Taps at equal distances
// share a weight, so they are added first; the centre pairs with itself at half its weight.
constexpr int kMaxPairs = kMaxBlurTaps / 2 + 1;

// The line has 6 fractional bits and the weights 15.
struct FixedPoint {
  using Value = int16_t;
  // Each pair adds an error of up to 1/32 of a level over both axes.
  static constexpr int kMaxPairs = 16;
  static constexpr int kLineBits = 6;

  // Rounding the running sum, not each weight, keeps flat areas flat.
  static Value Weight(double sum_before, double weight) {
    const auto round = [](double value) { return (static_cast<int>(value * (1 << 16)) + 1) / 2; };
    return round(sum_before + weight) - round(sum_before);
  }
  static HWY_INLINE I16s AddBytes(const uint8_t* a, const uint8_t* b) {
    return hn::ShiftLeft<kLineBits>(hn::Add(LoadWidened(kI16, a), LoadWidened(kI16, b)));
  }
  static HWY_INLINE I16s Weigh(I16s values, I16s weight) {
    return hn::MulFixedPoint15(values, weight);
  }
  static HWY_INLINE I16s Round(I16s sum) {
    return Weigh(sum, hn::Set(kI16, 1 << (15 - kLineBits)));
  }
};

// Half as fast, for filters too long for FixedPoint.
struct FloatingPoint {
  using Value = float;

  static Value Weight(double /*sum_before*/, double weight) { return weight; }
  static HWY_INLINE F32s AddBytes(const uint8_t* a, const uint8_t* b) {
    return hn::ConvertTo(kF32, hn::Add(LoadWidened(kI32, a), LoadWidened(kI32, b)));
  }
  static HWY_INLINE F32s Weigh(F32s values, F32s weight) { return hn::Mul(values, weight); }
  static HWY_INLINE I32s Round(F32s sum) {
    return hn::ConvertInRangeTo(kI32, hn::Add(sum, hn::Set(kF32, 0.5F)));
  }
};

int Reflect(int position, int size) {
  if (size == 1) return 0;
  while (position < 0 || position >= size)
    position = position < 0 ? -position : 2 * (size - 1) - position;
  return position;
}

// Calls `store(i, sum)` with the weighted sum of `add_pair(i, distance)` for each vector of `count`
// values. Several vectors share each weight, so the last few may lie beyond `count`.
template <typename Math, typename AddPair, typename Store>
HWY_INLINE void SumPairs(const typename Math::Value* weights, int pairs, int count,
                         AddPair add_pair, Store store) {
  constexpr hn::ScalableTag<typename Math::Value> kValues;
  constexpr ptrdiff_t kLanes = hn::MaxLanes(kValues);
  for (ptrdiff_t i = 0; i < count; i += kChannels * kLanes) {
    std::array<hn::Vec<decltype(kValues)>, kChannels> sums;
    HWY_UNROLL(3)
    for (int k = 0; k < kChannels; ++k)
      sums[k] = Math::Weigh(add_pair(i + k * kLanes, 0), hn::Set(kValues, weights[0]));
    HWY_UNROLL(1)
    for (ptrdiff_t distance = 1; distance < pairs; ++distance) {
      const auto weight = hn::Set(kValues, weights[distance]);
      HWY_UNROLL(3)
      for (int k = 0; k < kChannels; ++k)
        sums[k] = hn::Add(sums[k], Math::Weigh(add_pair(i + k * kLanes, distance), weight));
    }
    HWY_UNROLL(3)
    for (int k = 0; k < kChannels; ++k) store(i + k * kLanes, sums[k]);
  }
}

// kPairs is the number of pairs, or 0 to take it from `taps`.
template <typename Math, int kPairs>
void BlurWith(ImageView source, std::span<const float> taps, MutableImageView destination) {
  using Value = Math::Value;
  static constexpr hn::ScalableTag<Value> kValues;
  static constexpr hn::Rebind<uint8_t, decltype(kValues)> kBytes;
  const int pairs = kPairs > 0 ? kPairs : taps.size() / 2 + 1;
  const int radius = pairs - 1;
  const auto [height, width] = source.size;
  const int count = source.row_bytes();

  std::array<Value, kMaxPairs> weights;
  double sum = 0;
  for (int distance = 0; distance < pairs; ++distance) {
    const double weight = taps[radius + distance] * (distance == 0 ? 0.5 : 1);
    weights[distance] = Math::Weight(sum, weight);
    sum += weight;
  }

  // Room for the border, to align the line, and for the last vectors.
  thread_local std::vector<Value> storage;
  storage.resize(count + 2 * radius * kChannels + (kChannels + 1) * hn::MaxLanes(kValues));
  Value* line = storage.data() + radius * kChannels;
  while (!hn::IsAligned(kValues, line)) ++line;

  std::array<const uint8_t*, kMaxPairs> above;
  std::array<const uint8_t*, kMaxPairs> below;
  for (int y = 0; y < height; ++y) {
    for (int distance = 0; distance < pairs; ++distance) {
      above[distance] = source.Row(Reflect(y - distance, height));
      below[distance] = source.Row(Reflect(y + distance, height));
    }
    SumPairs<Math>(
        weights.data(), pairs, count,
        [&](ptrdiff_t i, ptrdiff_t distance)
            HWY_ATTR { return Math::AddBytes(above[distance] + i, below[distance] + i); },
        [=](ptrdiff_t i, auto values) HWY_ATTR { hn::Store(values, kValues, line + i); });
    for (int distance = 1; distance < pairs; ++distance) {
      for (const int x : {-distance, width - 1 + distance}) {
        std::memcpy(line + x * kChannels, line + Reflect(x, width) * kChannels,
                    kChannels * sizeof(Value));
      }
    }
    uint8_t* to = destination.Row(y);
    SumPairs<Math>(
        weights.data(), pairs, count,
        [=](ptrdiff_t i, ptrdiff_t distance) HWY_ATTR {
          return hn::Add(hn::LoadU(kValues, line + i - distance * kChannels),
                         hn::LoadU(kValues, line + i + distance * kChannels));
        },
        [=](ptrdiff_t i, auto values) HWY_ATTR {
          if (i < count)
            StoreUpTo(hn::DemoteTo(kBytes, Math::Round(values)), kBytes, to + i, count - i);
        });
  }
}

void BlurRows(ImageView source, std::span<const float> weights, MutableImageView destination) {
  const int pairs = weights.size() / 2 + 1;
  const auto blur = pairs == 2                       ? BlurWith<FixedPoint, 2>
                    : pairs <= FixedPoint::kMaxPairs ? BlurWith<FixedPoint, 0>
                                                     : BlurWith<FloatingPoint, 0>;
  blur(source, weights, destination);
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(BlurRows);

void Blur(ImageView source, std::span<const float> weights, MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(BlurRows)(source, weights, destination);
}

}  // namespace ladle
#endif
