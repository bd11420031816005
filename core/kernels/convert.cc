#include "core/kernels/convert.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "core/kernels/copy.h"

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/convert.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/elements-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

template <typename Element>
HWY_INLINE void StoreScaled(F32s values, F32s scale, F32s offset, Element* to, int64_t room) {
  StoreElements(hn::Add(hn::Mul(values, scale), offset), to, room);
}

constexpr int SwappedByte(int i) { return i % kBlockBytes ^ (i % 2 == 0 ? 2 : 0); }

template <int kVector>
constexpr int ChannelOfVectorByte(int i) {
  return ChannelOfByte(kVector * kVectorBytes + i);
}

template <int kVector>
HWY_INLINE void SwapVector(const uint8_t* from, uint8_t* to) {
  const U8s channel = Constant<ChannelOfVectorByte<kVector>>(kU8);
  const auto load = [&](int shift)
                        HWY_ATTR { return hn::LoadU(kU8, from + kVector * kVectorBytes + shift); };
  const U8s rest = hn::IfThenElse(hn::Eq(channel, hn::Set(kU8, 1)), load(0), load(-2));
  hn::StoreU(hn::IfThenElse(hn::Eq(channel, hn::Zero(kU8)), load(2), rest), kU8,
             to + kVector * kVectorBytes);
}

void SwapRedAndBlue(const uint8_t* from, uint8_t* to, int64_t count) {
  const auto swap = [](I32s pixels) HWY_ATTR {
    return hn::BitCast(kI32, hn::TableLookupBytes(pixels, Constant<SwappedByte>(kU8)));
  };
  // Past the first pixel, each byte can be picked from a load two bytes earlier or later. That
  // needs no shuffle, and fills whole vectors.
  MapPixels(from, to, 1, swap);
  int64_t x = 1;
  for (; x + kVectorBytes <= count; x += kVectorBytes) {
    SwapVector<0>(from + x * kChannels, to + x * kChannels);
    SwapVector<1>(from + x * kChannels, to + x * kChannels);
    SwapVector<2>(from + x * kChannels, to + x * kChannels);
  }
  if (x < count) MapPixels(from + x * kChannels, to + x * kChannels, count - x, swap);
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
void ScaleChannelsLast(ImageView source, const TensorFormat& format, Element* destination) {
  const auto scales = Interleave(format.scale_offset.scale);
  const auto offsets = Interleave(format.scale_offset.offset);
  const auto scale = [&](const uint8_t* from, Element* to, int64_t pixels) HWY_ATTR {
    const int64_t count = pixels * kChannels;
    for (int64_t i = 0; i < count;) {
      HWY_UNROLL(3)
      for (int k = 0; k < kChannels; ++k, i += kLanes32) {
        if (i >= count) break;
        const F32s values = hn::ConvertTo(kF32, LoadWidened(kI32, from + i));
        StoreScaled(values, scales[k], offsets[k], to + i, count - i);
      }
    }
  };
  ForEachStretch(
      [&](int y, int64_t pixels) HWY_ATTR {
        Element* to = destination + int64_t{y} * source.row_bytes();
        if (format.channels == ChannelOrder::kRgb) return scale(source.Row(y), to, pixels);
        constexpr int64_t kPiecePixels = 512;
        std::array<uint8_t, kPiecePixels * kChannels> swapped = {};
        for (int64_t x = 0; x < pixels; x += kPiecePixels) {
          const int64_t count = std::min(kPiecePixels, pixels - x);
          SwapRedAndBlue(source.Row(y) + x * kChannels, swapped.data(), count);
          scale(swapped.data(), to + x * kChannels, count);
        }
      },
      source);
}

// The output channel of a source channel, and the other way round.
int Reordered(int channel, ChannelOrder order) {
  return order == ChannelOrder::kBgr ? kChannels - 1 - channel : channel;
}

template <typename Element>
void ScaleChannelsFirst(ImageView source, TensorFormat format, Element* destination) {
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
            const int output = Reordered(c, format.channels);
            StoreScaled(channels[c], hn::Set(kF32, format.scale_offset.scale[output]),
                        hn::Set(kF32, format.scale_offset.offset[output]), to + output * plane + x,
                        count - x);
          }
        }
      },
      source);
}

template <typename Element>
void WriteGray(ImageView source, ScaleOffset scale_offset, Element* destination) {
  ForEachStretch(
      [&](int y, int64_t count) HWY_ATTR {
        const uint8_t* from = source.Row(y);
        Element* to = destination + int64_t{y} * source.size.width;
        for (int64_t x = 0; x < count; x += kLanes32) {
          const I32s gray = Luma(LoadPixels(from + x * kChannels));
          if constexpr (std::is_same_v<Element, uint8_t>) {
            constexpr hn::Rebind<uint8_t, decltype(kI32)> kBytes;
            StoreUpTo(hn::DemoteTo(kBytes, gray), kBytes, to + x, count - x);
          } else {
            StoreScaled(hn::ConvertTo(kF32, gray), hn::Set(kF32, scale_offset.scale[0]),
                        hn::Set(kF32, scale_offset.offset[0]), to + x, count - x);
          }
        }
      },
      source);
}

void SplitChannels(ImageView source, ChannelOrder order, uint8_t* destination) {
  const int64_t plane = source.size.pixels();
  ForEachStretch(
      [&](int y, int64_t count) HWY_ATTR {
        const uint8_t* from = source.Row(y);
        uint8_t* to = destination + int64_t{y} * source.size.width;
        for (int64_t x = 0; x < count; x += kVectorBytes) {
          U8s red, green, blue;
          hn::LoadInterleaved3(kU8, from + x * kChannels, red, green, blue);
          StoreUpTo(red, kU8, to + Reordered(0, order) * plane + x, count - x);
          StoreUpTo(green, kU8, to + plane + x, count - x);
          StoreUpTo(blue, kU8, to + Reordered(2, order) * plane + x, count - x);
        }
      },
      source);
}

template <typename Element>
void WriteColour(ImageView source, const TensorFormat& format, Element* destination) {
  if (format.channels_first) {
    ScaleChannelsFirst(source, format, destination);
  } else {
    ScaleChannelsLast(source, format, destination);
  }
}

void WriteColour(ImageView source, const TensorFormat& format, uint8_t* destination) {
  const auto packed = MutableImageView::Packed(destination, source.size);
  if (format.channels_first) {
    SplitChannels(source, format.channels, destination);
  } else if (format.channels == ChannelOrder::kRgb) {
    Copy(source, packed);
  } else {
    ForEachStretch([&](int y, int64_t count)
                       HWY_ATTR { SwapRedAndBlue(source.Row(y), packed.Row(y), count); },
                   source);
  }
}

void ConvertRows(ImageView source, const TensorFormat& format, void* destination) {
  VisitElements(format.type, destination, [&](auto* to) HWY_ATTR {
    if (format.channels == ChannelOrder::kGray) {
      WriteGray(source, format.scale_offset, to);
    } else {
      WriteColour(source, format, to);
    }
  });
}

void ConvertEachFloat(std::span<const float> source, ElementType type, void* destination) {
  const int64_t count = source.size();
  VisitElements(type, destination, [=](auto* to) HWY_ATTR {
    for (int64_t i = 0; i < count; i += kLanes32)
      StoreElements(LoadElements(&source[i], count - i), to + i, count - i);
  });
}

void AddEachFloat(std::span<const float> addends, float* values) {
  const int64_t count = addends.size();
  for (int64_t i = 0; i < count; i += kLanes32) {
    const int64_t room = count - i;
    StoreElements(hn::Add(LoadElements(values + i, room), LoadElements(&addends[i], room)),
                  values + i, room);
  }
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(ConvertRows);
HWY_EXPORT(ConvertEachFloat);
HWY_EXPORT(AddEachFloat);

void ConvertToTensor(ImageView source, const TensorFormat& format, void* destination) {
  HWY_DYNAMIC_DISPATCH(ConvertRows)(source, format, destination);
}

void ConvertFloats(std::span<const float> source, ElementType type, void* destination) {
  HWY_DYNAMIC_DISPATCH(ConvertEachFloat)(source, type, destination);
}

void AddFloats(std::span<const float> addends, float* values) {
  HWY_DYNAMIC_DISPATCH(AddEachFloat)(addends, values);
}

}  // namespace ladle
#endif
