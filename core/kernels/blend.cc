#include "core/kernels/blend.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/blend.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

HWY_INLINE F32s BlendUnclamped(F32s dull, F32s value, float factor) {
  return hn::Add(dull, hn::Mul(hn::Set(kF32, factor), hn::Sub(value, dull)));
}

// Blend() for each lane.
HWY_INLINE I32s BlendLanes(F32s dull, F32s value, float factor) {
  const F32s blended = BlendUnclamped(dull, value, factor);
  return hn::ConvertInRangeTo(kI32, hn::Clamp(blended, hn::Zero(kF32), hn::Set(kF32, 255)));
}

// TensorFlow scales to 0-1, weighs, and scales back by 255.5; each rounding shows in the result.
HWY_INLINE F32s UntruncatedTensorFlowGray(I32s pixels) {
  const F32s to_unit = hn::Set(kF32, 1.0F / 255);
  const F32s red = hn::Mul(hn::Mul(ChannelOf<0>(pixels), to_unit), hn::Set(kF32, 0.2989F));
  const F32s green = hn::Mul(hn::Mul(ChannelOf<1>(pixels), to_unit), hn::Set(kF32, 0.5870F));
  const F32s blue = hn::Mul(hn::Mul(ChannelOf<2>(pixels), to_unit), hn::Set(kF32, 0.1140F));
  const F32s gray = hn::Add(hn::Add(red, green), blue);
  return hn::Mul(gray, hn::Set(kF32, 255.5F));
}

// Luma() for callers that have the channels as floats anyway. Nothing is rounded, fused or not.
HWY_INLINE F32s UntruncatedLuma(I32s pixels) {
  F32s sum = hn::Set(kF32, 0.5F);
  sum = hn::MulAdd(ChannelOf<0>(pixels), hn::Set(kF32, 19595.0F / 65536), sum);
  sum = hn::MulAdd(ChannelOf<1>(pixels), hn::Set(kF32, 38470.0F / 65536), sum);
  return hn::MulAdd(ChannelOf<2>(pixels), hn::Set(kF32, 7471.0F / 65536), sum);
}

HWY_INLINE I32s Gray(I32s pixels, Dialect dialect) {
  return dialect == Dialect::kPillow
             ? Luma(pixels)
             : hn::ConvertInRangeTo(kI32, UntruncatedTensorFlowGray(pixels));
}

// Narrowing leaves each block as four reds, four greens and eight blues.
constexpr int NarrowedByte(int i) { return i % 4 * 4 + i % kBlockBytes / 4; }

// JoinChannels() for any values, which narrowing clamps at no extra cost.
HWY_INLINE I32s JoinClamped(I32s red, I32s green, I32s blue) {
  const U8s bytes = hn::ReorderDemote2To(kU8, hn::ReorderDemote2To(kI16, red, green),
                                         hn::ReorderDemote2To(kI16, blue, blue));
  return hn::BitCast(kI32, hn::TableLookupBytes(bytes, Constant<NarrowedByte>(kU8)));
}

template <F32s (*kUntruncatedGray)(I32s)>
void BlendRowsWith(ImageView source, float factor, MutableImageView destination) {
  MapImage(source, destination, [=](I32s pixels) HWY_ATTR {
    const F32s gray = hn::Trunc(kUntruncatedGray(pixels));
    const auto blend = [&](F32s value) HWY_ATTR {
      return hn::ConvertInRangeTo(kI32, BlendUnclamped(gray, value, factor));
    };
    return JoinClamped(blend(ChannelOf<0>(pixels)), blend(ChannelOf<1>(pixels)),
                       blend(ChannelOf<2>(pixels)));
  });
}

uint64_t SumGrayRows(ImageView image, Dialect dialect) {
  uint64_t total = 0;
  for (int y = 0; y < image.size.height; ++y) {
    I32s sums = hn::Zero(kI32);
    const auto gray = [&](int x) HWY_ATTR { return Gray(LoadPixels(image.Pixel(y, x)), dialect); };
    int x = 0;
    for (; x + kLanes32 <= image.size.width; x += kLanes32) sums = hn::Add(sums, gray(x));
    if (x < image.size.width)
      sums = hn::Add(sums, hn::IfThenElseZero(hn::FirstN(kI32, image.size.width - x), gray(x)));
    total += hn::ReduceSum(kI32, sums);
  }
  return total;
}

void BlendRowsWithGray(ImageView source, float factor, Dialect dialect,
                       MutableImageView destination) {
  if (factor == 0) {
    MapImage(source, destination, [=](I32s pixels) HWY_ATTR {
      const I32s gray = Gray(pixels, dialect);
      return JoinChannels(gray, gray, gray);
    });
    return;
  }
  // From here on every difference from grey saturates, and the products still fit an integer.
  factor = std::clamp(factor, -256.0F, 256.0F);
  const auto blend = dialect == Dialect::kPillow ? BlendRowsWith<UntruncatedLuma>
                                                 : BlendRowsWith<UntruncatedTensorFlowGray>;
  blend(source, factor, destination);
}

HWY_INLINE I16s SumWithLeftAndRight(const uint8_t* centre) {
  return hn::Add(hn::Add(LoadWidened(kI16, centre - kChannels), LoadWidened(kI16, centre)),
                 LoadWidened(kI16, centre + kChannels));
}

HWY_INLINE I16s BlendValuesWithSmoothed(const uint8_t* centre, ptrdiff_t stride, float factor,
                                        I16s rounding) {
  // Rounded up, which makes the quotient exact for sums below 13 * 256.
  constexpr int kOneThirteenth = (1 << 16) / 13 + 1;
  const I16s values = LoadWidened(kI16, centre);
  const I16s sum =
      hn::Add(hn::Add(SumWithLeftAndRight(centre - stride), SumWithLeftAndRight(centre + stride)),
              hn::Add(SumWithLeftAndRight(centre), hn::ShiftLeft<2>(values)));
  const I16s smoothed = hn::MulHigh(hn::Add(sum, rounding), hn::Set(kI16, kOneThirteenth));
  const I32s even = BlendLanes(hn::ConvertTo(kF32, hn::PromoteEvenTo(kI32, smoothed)),
                               hn::ConvertTo(kF32, hn::PromoteEvenTo(kI32, values)), factor);
  const I32s odd = BlendLanes(hn::ConvertTo(kF32, hn::PromoteOddTo(kI32, smoothed)),
                              hn::ConvertTo(kF32, hn::PromoteOddTo(kI32, values)), factor);
  return hn::BitCast(kI16, hn::Or(even, hn::ShiftLeft<16>(odd)));
}

void BlendRowsWithSmoothed(ImageView source, float factor, Dialect dialect,
                           MutableImageView destination) {
  constexpr hn::Half<decltype(kU8)> kHalfU8;
  const I16s rounding = hn::Set(kI16, dialect == Dialect::kPillow ? 13 / 2 : 0);
  const int last_pixel = source.row_bytes() - kChannels;
  for (int y = 0; y < source.size.height; ++y) {
    const uint8_t* from = source.Row(y);
    uint8_t* to = destination.Row(y);
    if (y == 0 || y == source.size.height - 1) {
      std::memcpy(to, from, source.row_bytes());
      continue;
    }
    for (int i = kChannels; i < last_pixel; i += kLanes16) {
      const I16s blended = BlendValuesWithSmoothed(from + i, source.stride, factor, rounding);
      StoreUpTo(hn::DemoteTo(kHalfU8, blended), kHalfU8, to + i, last_pixel - i);
    }
    std::memcpy(to, from, kChannels);
    std::memcpy(to + last_pixel, from + last_pixel, kChannels);
  }
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(SumGrayRows);
HWY_EXPORT(BlendRowsWithGray);
HWY_EXPORT(BlendRowsWithSmoothed);

uint64_t SumGray(ImageView image, Dialect dialect) {
  return HWY_DYNAMIC_DISPATCH(SumGrayRows)(image, dialect);
}

void BlendWithGray(ImageView source, float factor, Dialect dialect, MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(BlendRowsWithGray)(source, factor, dialect, destination);
}

void BlendWithSmoothed(ImageView source, float factor, Dialect dialect,
                       MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(BlendRowsWithSmoothed)(source, factor, dialect, destination);
}

}  // namespace ladle
#endif
