// What the kernels' vector code shares. Only for .cc files that are compiled per target.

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
#include <cstring>

#include "core/kernels/image.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<uint8_t> kU8;
inline constexpr hn::ScalableTag<int16_t> kI16;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<uint32_t> kU32;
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

// Keeps one byte of each lane, as its lowest. An index with the top bit set gives zero.
template <int kChannel>
constexpr int ChannelByte(int i) {
  return i % 4 == 0 ? i % kBlockBytes + kChannel : 0x80;
}

template <int kChannel>
HWY_INLINE F32s ChannelOf(I32s pixels) {
  if constexpr (kChannel == 0) return hn::ConvertTo(kF32, hn::And(pixels, hn::Set(kI32, 255)));
  const auto bytes = hn::TableLookupBytesOr0(pixels, Constant<ChannelByte<kChannel>>(kU8));
  return hn::ConvertTo(kF32, hn::BitCast(kI32, bytes));
}

// The reverse of ChannelOf, for values from 0 to 255.
HWY_INLINE I32s JoinChannels(I32s red, I32s green, I32s blue) {
  return hn::Or3(red, hn::ShiftLeft<8>(green), hn::ShiftLeft<16>(blue));
}

// Weighs the four bytes of each lane. `even` holds the 16-bit weights of bytes 0 and 2, and `odd`
// those of bytes 1 and 3.
HWY_INLINE I32s WeighBytes(I32s bytes, I32s even, I32s odd) {
  constexpr hn::RebindToUnsigned<decltype(kI16)> kU16;
  const I16s low = hn::And(hn::BitCast(kI16, bytes), hn::Set(kI16, 255));
  const I16s high = hn::BitCast(kI16, hn::ShiftRight<8>(hn::BitCast(kU16, bytes)));
  return hn::Add(hn::WidenMulPairwiseAdd(kI32, low, hn::BitCast(kI16, even)),
                 hn::WidenMulPairwiseAdd(kI32, high, hn::BitCast(kI16, odd)));
}

// Turns each pixel into the bytes RGBG.
constexpr int GreenTwiceByte(int i) { return i % kBlockBytes - (i % 4 == 3 ? 2 : 0); }

// Pillow's convert("L"). Green's weight needs 17 bits, so it comes in two halves.
HWY_INLINE I32s Luma(I32s pixels) {
  const I32s bytes = hn::BitCast(kI32, hn::TableLookupBytes(pixels, Constant<GreenTwiceByte>(kU8)));
  const I32s sum =
      WeighBytes(bytes, hn::Set(kI32, 19595 | 7471 << 16), hn::Set(kI32, 19235 | 19235 << 16));
  return hn::ShiftRight<16>(hn::Add(sum, hn::Set(kI32, 1 << 15)));
}

// Where pixels lie in an image of under 4 GiB, in bytes. To be read as unsigned.
HWY_INLINE I32s OffsetsOf(ImageView image, I32s rows, I32s columns) {
  return hn::Add(hn::Mul(rows, hn::Set(kI32, image.stride)),
                 hn::Add(columns, hn::Add(columns, columns)));
}

// Fills block b from `base + starts[b * kStep]`.
template <int kStep, int kBlock = kVectorBytes / kBlockBytes - 1, typename T>
HWY_INLINE hn::Vec<hn::ScalableTag<T>> LoadBlocks(const T* base, const uint32_t* starts) {
  const auto block = hn::LoadU(hn::Full128<T>(), base + starts[kBlock * kStep]);
  if constexpr (kBlock == 0) {
    return hn::ResizeBitCast(hn::ScalableTag<T>(), block);
  } else {
    return hn::InsertBlock<kBlock>(LoadBlocks<kStep, kBlock - 1>(base, starts), block);
  }
}

// Writes `change(pixels)` for each vector of `count` pixels. `to` may be `from` itself.
template <typename Change>
HWY_INLINE void MapPixels(const uint8_t* from, uint8_t* to, int64_t count, Change change) {
  I32s next = LoadPixels(from);
  for (int64_t x = 0; x < count; x += kLanes32) {
    const I32s pixels = next;
    // In place, the store below would spoil the next pixels.
    next = LoadPixels(from + (x + kLanes32) * kChannels);
    StorePixels(change(pixels), to + x * kChannels, count - x);
  }
}

// Copies the pixel at `from(i)` to place i of `to`, for i from `begin` up to a greater `end`.
template <typename From>
HWY_INLINE void GatherPixels(From from, ptrdiff_t begin, ptrdiff_t end, uint8_t* to) {
  const ptrdiff_t last = end - 1;
  // Four bytes are one move, and the next pixel overwrites the spare one.
  HWY_UNROLL(4)
  for (ptrdiff_t i = begin; i < last; ++i) std::memcpy(to + i * kChannels, from(i), 4);
  std::memcpy(to + last * kChannels, from(last), kChannels);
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

// MapPixels() for whole images. `destination` may be `source` itself.
template <typename Change>
HWY_INLINE void MapImage(ImageView source, MutableImageView destination, Change change) {
  ForEachStretch([&](int y, int64_t count)
                     HWY_ATTR { MapPixels(source.Row(y), destination.Row(y), count, change); },
                 source, destination);
}

}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
