#include "core/kernels/convert.h"

#include <array>
#include <cstdint>
#include <type_traits>

#include "core/kernels/copy.h"

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/convert.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

template <typename Element>
HWY_INLINE void StoreScaled(F32s values, F32s scale, F32s offset, Element* to, int64_t room) {
  const F32s scaled = hn::Add(hn::Mul(values, scale), offset);
  if constexpr (std::is_same_v<Element, float>) {
    StoreUpTo(scaled, kF32, to, room);
  } else {
    constexpr hn::Rebind<Element, decltype(kF32)> kElements;
    StoreUpTo(hn::DemoteTo(kElements, scaled), kElements, to, room);
  }
}

template <int kVector>
constexpr int ChannelOfLane(int i) {
  return ChannelOfByte(kVector * kLanes32 + i);
}

// The per-channel numbers that line up with each of three consecutive vectors of values.
std::array<F32s, kChannels> Interleave(const std::array<float, kChannels>& numbers) {
  const F32s channels = hn::LoadN(kF32, numbers.data(), kChannels);
  return {
      hn::TableLookupLanes(channels, hn::IndicesFromVec(kF32, Constant<ChannelOfLane<0>>(kI32))),
      hn::TableLookupLanes(channels, hn::IndicesFromVec(kF32, Constant<ChannelOfLane<1>>(kI32))),
      hn::TableLookupLanes(channels, hn::IndicesFromVec(kF32, Constant<ChannelOfLane<2>>(kI32)))};
}

template <typename Element>
void ScaleChannelsLast(ImageView source, const ScaleOffset& scale_offset, Element* destination) {
  const auto scales = Interleave(scale_offset.scale);
  const auto offsets = Interleave(scale_offset.offset);
  ForEachStretch(
      [&](int y, int64_t pixels) HWY_ATTR {
        const uint8_t* from = source.Row(y);
        Element* to = destination + int64_t{y} * source.row_bytes();
        const int64_t count = pixels * kChannels;
        for (int64_t i = 0; i < count;) {
          HWY_UNROLL(3)
          for (int k = 0; k < kChannels; ++k, i += kLanes32) {
            if (i >= count) break;
            const F32s values = hn::ConvertTo(kF32, LoadWidened(kI32, from + i));
            StoreScaled(values, scales[k], offsets[k], to + i, count - i);
          }
        }
      },
      source);
}

template <typename Element>
void ScaleChannelsFirst(ImageView source, ScaleOffset scale_offset, Element* destination) {
  const int64_t plane = source.size.pixels();
  ForEachStretch(
      [&](int y, int64_t count) HWY_ATTR {
        const uint8_t* from = source.Row(y);
        Element* to = destination + int64_t{y} * source.size.width;
        for (int64_t x = 0; x < count; x += kLanes32) {
          const I32s pixels = LoadPixels(from + x * kChannels);
          const std::array channels = {ChannelOf<0>(pixels), ChannelOf<1>(pixels),
                                       ChannelOf<2>(pixels)};
          HWY_UNROLL(3)
          for (int c = 0; c < kChannels; ++c) {
            StoreScaled(channels[c], hn::Set(kF32, scale_offset.scale[c]),
                        hn::Set(kF32, scale_offset.offset[c]), to + c * plane + x, count - x);
          }
        }
      },
      source);
}

template <typename Element>
void Scale(ImageView source, const TensorFormat& format, void* destination) {
  if (format.channels_first) {
    ScaleChannelsFirst(source, format.scale_offset, static_cast<Element*>(destination));
  } else {
    ScaleChannelsLast(source, format.scale_offset, static_cast<Element*>(destination));
  }
}

void SplitChannels(ImageView source, uint8_t* destination) {
  const int64_t plane = source.size.pixels();
  ForEachStretch(
      [&](int y, int64_t count) HWY_ATTR {
        const uint8_t* from = source.Row(y);
        uint8_t* to = destination + int64_t{y} * source.size.width;
        for (int64_t x = 0; x < count; x += kVectorBytes) {
          U8s red, green, blue;
          hn::LoadInterleaved3(kU8, from + x * kChannels, red, green, blue);
          StoreUpTo(red, kU8, to + x, count - x);
          StoreUpTo(green, kU8, to + plane + x, count - x);
          StoreUpTo(blue, kU8, to + 2 * plane + x, count - x);
        }
      },
      source);
}

void ConvertRows(ImageView source, const TensorFormat& format, void* destination) {
  switch (format.type) {
    case ElementType::kUint8:
      if (format.channels_first) {
        SplitChannels(source, static_cast<uint8_t*>(destination));
      } else {
        Copy(source, MutableImageView::Packed(static_cast<uint8_t*>(destination), source.size));
      }
      break;
    case ElementType::kFloat32:
      Scale<float>(source, format, destination);
      break;
    case ElementType::kFloat16:
      Scale<hwy::float16_t>(source, format, destination);
      break;
    case ElementType::kBfloat16:
      Scale<hwy::bfloat16_t>(source, format, destination);
      break;
  }
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(ConvertRows);

void ConvertToTensor(ImageView source, const TensorFormat& format, void* destination) {
  HWY_DYNAMIC_DISPATCH(ConvertRows)(source, format, destination);
}

}  // namespace ladle
#endif
