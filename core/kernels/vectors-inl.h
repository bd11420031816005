// What the kernels' vector code shares. Only for the .cc files of this folder.

// Highway includes each kernel once per target, so this guard flips instead of staying set.
#if defined(LADLE_CORE_KERNELS_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LADLE_CORE_KERNELS_VECTORS_INL_H_
#undef LADLE_CORE_KERNELS_VECTORS_INL_H_
#else
#define LADLE_CORE_KERNELS_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>

#include "core/kernels/image.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<uint8_t> kU8;
inline constexpr hn::ScalableTag<int16_t> kI16;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<float> kF32;
using U8s = hn::Vec<decltype(kU8)>;
using I16s = hn::Vec<decltype(kI16)>;
using I32s = hn::Vec<decltype(kI32)>;
using F32s = hn::Vec<decltype(kF32)>;

inline constexpr int kVectorBytes = hn::MaxLanes(kU8);
inline constexpr int kLanes16 = hn::MaxLanes(kI16);
inline constexpr int kLanes32 = hn::MaxLanes(kI32);
// Byte shuffles are cheap only within a block of 16 bytes.
inline constexpr int kBlockBytes = 16;
static_assert(kChannels * kVectorBytes <= kReadSlackBytes);

// The vector whose lane i is kLane(i), computed when compiling.
template <auto kLane, typename D>
HWY_INLINE hn::Vec<D> Constant(D d) {
  static constexpr auto kValues = [] {
    std::array<hn::TFromD<D>, hn::MaxLanes(D())> values = {};
    for (int i = 0; i < values.size(); ++i) values[i] = kLane(i);
    return values;
  }();
  return hn::LoadU(d, kValues.data());
}

constexpr int ChannelOfByte(int i) { return i % kChannels; }

// Stores as many lanes as fit in `room`.
template <typename D>
HWY_INLINE void StoreUpTo(hn::Vec<D> values, D d, hn::TFromD<D>* to, int64_t room) {
  if (HWY_LIKELY(room >= int64_t{hn::MaxLanes(D())})) {
    hn::StoreU(values, d, to);
  } else {
    hn::StoreN(values, d, to, room);
  }
}

// Loads one byte into each lane.
template <typename D>
HWY_INLINE hn::Vec<D> LoadWidened(D d, const uint8_t* from) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, D>(), from));
}

// Four pixels are three groups of four bytes when packed, and four groups when spread.
constexpr int PackedIndex(int spread) { return spread - (spread + 1) / 4; }
constexpr int SpreadIndex(int packed) { return packed + packed / 3; }
constexpr int PackedByte(int i) { return PackedIndex(i % kBlockBytes); }
constexpr int SpreadByte(int i) { return SpreadIndex(i % kBlockBytes) % kBlockBytes; }
constexpr int SpreadLane(int i) { return SpreadIndex(i) % kLanes32; }

// Loads one pixel into each lane, red lowest. The top byte is unspecified.
HWY_INLINE I32s LoadPixels(const uint8_t* from) {
  const I32s blocks = hn::TableLookupLanes(hn::BitCast(kI32, hn::LoadU(kU8, from)),
                                           hn::IndicesFromVec(kI32, Constant<PackedIndex>(kI32)));
  return hn::BitCast(kI32, hn::TableLookupBytes(blocks, Constant<PackedByte>(kU8)));
}

// The reverse of LoadPixels. Overwrites some of the following pixels too, but never more than
// `room` pixels in all.
HWY_INLINE void StorePixels(I32s pixels, uint8_t* to, int64_t room) {
  const I32s blocks = hn::BitCast(kI32, hn::TableLookupBytes(pixels, Constant<SpreadByte>(kU8)));
  const I32s packed =
      hn::TableLookupLanes(blocks, hn::IndicesFromVec(kI32, Constant<SpreadLane>(kI32)));
  StoreUpTo(hn::BitCast(kU8, packed), kU8, to, room * kChannels);
}

template <int kChannel>
HWY_INLINE F32s ChannelOf(I32s pixels) {
  return hn::ConvertTo(kF32, hn::And(hn::ShiftRight<8 * kChannel>(pixels), hn::Set(kI32, 255)));
}

// Calls `visit(y, pixels)` for each stretch of pixels that is contiguous in all the images, which
// have one size. Packed images are one stretch, which spares small ones a ragged end on every row.
template <typename Visit, typename... Views>
HWY_INLINE void ForEachStretch(Visit visit, ImageView image, Views... others) {
  const bool packed =
      ((image.stride == image.row_bytes()) && ... && (others.stride == image.row_bytes()));
  const int stretches = packed ? 1 : image.size.height;
  const int64_t pixels = packed ? image.size.pixels() : image.size.width;
  for (int y = 0; y < stretches; ++y) visit(y, pixels);
}

}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
