#include "core/kernels/resize.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "core/kernels/copy.h"
#include "core/kernels/resize_weights.h"

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/resize.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

// Each destination row is filtered vertically into a line of 16-bit values, then horizontally out
// of it. Going vertically first leaves fewer rows for the horizontal pass, which costs more.
// The line's fractional bits leave room for the overshoot of filters with negative weights.
constexpr int kLineBits = 6;
constexpr int kShortBits = ResizeWeights::kShortBits;
constexpr int kLongBits = ResizeWeights::kLongBits;

// Vertical pass. kTaps is the number of rows, or 0 to take it from `rows`.
template <int kTaps>
void MixFewRows(ImageView rows, const int32_t* weights, int16_t* line) {
  const int taps = kTaps > 0 ? kTaps : rows.size.height;
  std::array<I16s, kTaps != 0 ? kTaps : ResizeWeights::kMaxShortTaps> factors;
  HWY_UNROLL(4)
  for (int tap = 0; tap < taps; ++tap) factors[tap] = hn::Set(kI16, weights[tap]);
  for (ptrdiff_t i = 0; i < rows.row_bytes(); i += kLanes16) {
    I16s sum = hn::Zero(kI16);
    HWY_UNROLL(4)
    for (int tap = 0; tap < taps; ++tap) {
      const I16s values =
          hn::ShiftLeft<15 + kLineBits - kShortBits>(LoadWidened(kI16, rows.Row(tap) + i));
      sum = hn::Add(sum, hn::MulFixedPoint15(values, factors[tap]));
    }
    hn::StoreU(sum, kI16, line + i);
  }
}

void MixManyRows(ImageView rows, const int32_t* weights, int16_t* line) {
  constexpr int kShift = kLongBits - kLineBits;
  for (ptrdiff_t i = 0; i < rows.row_bytes(); i += kLanes16) {
    I32s low = hn::Set(kI32, 1 << (kShift - 1));
    I32s high = low;
    for (int tap = 0; tap < rows.size.height; ++tap) {
      const I32s weight = hn::Set(kI32, weights[tap]);
      low = hn::Add(low, hn::Mul(LoadWidened(kI32, rows.Row(tap) + i), weight));
      high = hn::Add(high, hn::Mul(LoadWidened(kI32, rows.Row(tap) + i + kLanes32), weight));
    }
    hn::StoreU(
        hn::OrderedDemote2To(kI16, hn::ShiftRight<kShift>(low), hn::ShiftRight<kShift>(high)), kI16,
        line + i);
  }
}

void MixRows(ImageView source, const ResizeWeights& vertical, int y, int16_t* line) {
  const auto [first, count] = vertical.taps(y);
  const ImageView rows = source.Window({first, 0, {count, source.size.width}});
  const auto mix = !vertical.is_short() ? MixManyRows
                   : count == 2         ? MixFewRows<2>
                   : count == 3         ? MixFewRows<3>
                   : count == 4         ? MixFewRows<4>
                                        : MixFewRows<0>;
  mix(rows, vertical.weights(y), line);
}

// A short horizontal filter, laid out in the order MixFewColumns() reads it. Each block of a vector
// works on one destination pixel, two taps at a time. A group of four vectors is then packed into
// one, block by block, so block b of vector v must hold the group's pixel 4b + v.
struct ColumnPlan {
  static constexpr int kVectorsPerGroup = 4;
  static constexpr int kBlocks = kVectorBytes / kBlockBytes;
  static constexpr int kBlockLanes = kBlockBytes / sizeof(int16_t);

  int pairs = 0;
  std::vector<uint32_t> starts;  // For each block, its first tap's place in the line.
  std::vector<int16_t> weights;  // For each vector, pair and block, the two weights, repeated.

  void Arrange(const ResizeWeights& horizontal, int width, bool mirror) {
    constexpr hn::Full128<int32_t> kBlock;
    pairs = (horizontal.max_taps() + 1) / 2;
    starts.resize(hwy::RoundUpTo(width, kLanes32));
    weights.resize(starts.size() * pairs * kBlockLanes);
    for (size_t x = 0; x < starts.size(); ++x) {
      const int inside = std::min<int>(x, width - 1);
      const int position = mirror ? width - 1 - inside : inside;
      const size_t vector = x / kLanes32 * kVectorsPerGroup + x % kVectorsPerGroup;
      const size_t block = x % kLanes32 / kVectorsPerGroup;
      starts[vector * kBlocks + block] = horizontal.taps(position).first * kChannels;
      const int32_t* two = horizontal.weights(position);
      for (int pair = 0; pair < pairs; ++pair, two += 2) {
        const auto both = hn::Set(kBlock, (two[0] & 0xFFFF) | two[1] << 16);
        constexpr hn::Full128<int16_t> kHalves;
        hn::StoreU(hn::BitCast(kHalves, both), kHalves,
                   &weights[(vector * pairs + pair) * kLanes16 + block * kBlockLanes]);
      }
    }
  }
};

// Fills each block from its own place in the line.
template <int kBlock = ColumnPlan::kBlocks - 1>
HWY_INLINE I16s LoadBlocks(const int16_t* line, const uint32_t* starts) {
  const auto block = hn::LoadU(hn::Full128<int16_t>(), line + starts[kBlock]);
  if constexpr (kBlock == 0) {
    return hn::ResizeBitCast(kI16, block);
  } else {
    return hn::InsertBlock<kBlock>(LoadBlocks<kBlock - 1>(line, starts), block);
  }
}

// Turns the 16-bit values RGBrgb.. into RrGgBb.., so that each channel's two taps are adjacent.
constexpr int PairedByte(int i) {
  const int lane = i % kBlockBytes / 2;
  return 2 * (lane / 2 + lane % 2 * kChannels) + i % 2;
}

HWY_INLINE I32s MixPairs(const int16_t* line, const uint32_t* starts, const int16_t* weights,
                         int pairs) {
  constexpr int kShift = kLineBits + kShortBits;
  I32s sum = hn::Set(kI32, 1 << (kShift - 1));
  HWY_UNROLL(3)
  for (int pair = 0; pair < pairs; ++pair) {
    const I16s pixels = LoadBlocks(line + pair * 2 * kChannels, starts);
    const I16s paired = hn::BitCast(kI16, hn::TableLookupBytes(pixels, Constant<PairedByte>(kU8)));
    sum = hn::Add(
        sum, hn::WidenMulPairwiseAdd(kI32, paired, hn::LoadU(kI16, weights + pair * kLanes16)));
  }
  return hn::ShiftRight<kShift>(sum);
}

// Horizontal pass. kPairs is the number of pairs of taps, or 0 to take it from `plan`.
template <int kPairs>
void MixFewColumns(const int16_t* line, const ColumnPlan& plan, uint8_t* to, int width) {
  const int pairs = kPairs > 0 ? kPairs : plan.pairs;
  const uint32_t* starts = plan.starts.data();
  const int16_t* weights = plan.weights.data();
  for (ptrdiff_t x = 0; x < width; x += kLanes32) {
    std::array<I32s, ColumnPlan::kVectorsPerGroup> sums;
    HWY_UNROLL(4)
    for (I32s& sum : sums) {
      sum = MixPairs(line, starts, weights, pairs);
      starts += ColumnPlan::kBlocks;
      weights += pairs * kLanes16;
    }
    // Highway leaves the order of these lanes open; on x86 and NEON it is block by block.
    const U8s pixels = hn::ReorderDemote2To(kU8, hn::ReorderDemote2To(kI16, sums[0], sums[1]),
                                            hn::ReorderDemote2To(kI16, sums[2], sums[3]));
    StorePixels(hn::BitCast(kI32, pixels), to + x * kChannels, width - x);
  }
}

void MixManyColumns(const int16_t* line, const ResizeWeights& horizontal, bool mirror, uint8_t* to,
                    int width) {
  constexpr int kShift = kLineBits + kLongBits;
  for (int x = 0; x < width; ++x, to += kChannels) {
    const int position = mirror ? width - 1 - x : x;
    const auto [first, count] = horizontal.taps(position);
    const int32_t* weights = horizontal.weights(position);
    const int16_t* pixel = line + first * kChannels;
    std::array<int64_t, kChannels> sums = {};
    for (int tap = 0; tap < count; ++tap, pixel += kChannels) {
      HWY_UNROLL(3)
      for (int c = 0; c < kChannels; ++c) sums[c] += int64_t{weights[tap]} * pixel[c];
    }
    HWY_UNROLL(3)
    for (int c = 0; c < kChannels; ++c) {
      to[c] = std::clamp<int64_t>((sums[c] + (1 << (kShift - 1))) >> kShift, 0, 255);
    }
  }
}

struct Scratch {
  // More than this is given back, so that one huge image does not keep its memory.
  static constexpr size_t kKeptBytes = 1 << 20;

  ResizeWeights vertical;
  ResizeWeights horizontal;
  ColumnPlan plan;
  std::vector<int16_t> line;

  size_t bytes() const {
    return vertical.bytes() + horizontal.bytes() + plan.starts.capacity() * sizeof(uint32_t) +
           (plan.weights.capacity() + line.capacity()) * sizeof(int16_t);
  }
};

void ResizeRows(ImageView source, MutableImageView destination, const ResizeOptions& options) {
  thread_local Scratch scratch;
  auto& [vertical, horizontal, plan, line_storage] = scratch;
  const auto [height, width] = destination.size;
  vertical.Compute(source.size.height, height, options.antialias);
  horizontal.Compute(source.size.width, width, options.antialias);
  if (horizontal.is_short()) plan.Arrange(horizontal, width, options.mirror);
  const auto mix_few_columns = plan.pairs == 1   ? MixFewColumns<1>
                               : plan.pairs == 2 ? MixFewColumns<2>
                               : plan.pairs == 3 ? MixFewColumns<3>
                                                 : MixFewColumns<0>;

  // Room to align the line, for the last vector, and for taps of weight zero beyond the last pixel.
  line_storage.resize(source.row_bytes() + 2 * kLanes16 + ResizeWeights::kMaxShortTaps * kChannels);
  int16_t* line = line_storage.data();
  while (!hn::IsAligned(kI16, line)) ++line;

  for (int y = 0; y < height; ++y) {
    MixRows(source, vertical, y, line);
    if (horizontal.is_short()) {
      mix_few_columns(line, plan, destination.Row(y), width);
    } else {
      MixManyColumns(line, horizontal, options.mirror, destination.Row(y), width);
    }
  }
  if (scratch.bytes() > Scratch::kKeptBytes) scratch = {};
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(ResizeRows);

void Resize(ImageView source, MutableImageView destination, const ResizeOptions& options) {
  if (source.size != destination.size) {
    HWY_DYNAMIC_DISPATCH(ResizeRows)(source, destination, options);
  } else if (options.mirror) {
    Mirror(source, destination);
  } else {
    Copy(source, destination);
  }
}

}  // namespace ladle
#endif
