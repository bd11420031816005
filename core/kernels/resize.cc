#include "core/kernels/resize.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "core/base/thread_scratch.h"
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

// Without kRound the line is truncated, so that rounding it later is like rounding the exact sum.
template <bool kRound>
void MixManyRows(ImageView rows, const int32_t* weights, int16_t* line) {
  constexpr int kShift = kLongBits - kLineBits;
  for (ptrdiff_t i = 0; i < rows.row_bytes(); i += kVectorBytes) {
    std::array<I32s, 4> sums;
    sums.fill(hn::Set(kI32, kRound ? 1 << (kShift - 1) : 0));
    for (int tap = 0; tap < rows.size.height; ++tap) {
      const uint8_t* from = rows.Row(tap) + i;
      // The CPU's own prefetcher cannot follow this many rows.
      hwy::Prefetch(from + kReadSlackBytes - 1);
      const I32s weight = hn::Set(kI32, weights[tap]);
      HWY_UNROLL(4)
      for (int k = 0; k < 4; ++k)
        sums[k] = hn::Add(sums[k], hn::Mul(LoadWidened(kI32, from + k * kLanes32), weight));
    }
    HWY_UNROLL(2)
    for (int k = 0; k < 4; k += 2) {
      hn::StoreU(hn::OrderedDemote2To(kI16, hn::ShiftRight<kShift>(sums[k]),
                                      hn::ShiftRight<kShift>(sums[k + 1])),
                 kI16, line + i + k * kLanes32);
    }
  }
}

// The vertical pass where the height stays.
void WidenRow(const uint8_t* from, int count, int16_t* line) {
  for (ptrdiff_t i = 0; i < count; i += kLanes16)
    hn::StoreU(hn::ShiftLeft<kLineBits>(LoadWidened(kI16, from + i)), kI16, line + i);
}

// The horizontal pass where the width stays.
void NarrowLine(const int16_t* line, int count, uint8_t* to) {
  constexpr hn::Half<decltype(kU8)> kHalfU8;
  for (ptrdiff_t i = 0; i < count; i += kLanes16) {
    const I16s rounded =
        hn::MulFixedPoint15(hn::LoadU(kI16, line + i), hn::Set(kI16, 1 << (15 - kLineBits)));
    StoreUpTo(hn::DemoteTo(kHalfU8, rounded), kHalfU8, to + i, count - i);
  }
}

void MixRows(ImageView source, int source_top, const ResizeWeights& vertical, bool pillow_rounding,
             int y, int16_t* line) {
  const auto [first, count] = vertical.taps(y);
  const ImageView rows = source.Window({first - source_top, 0, {count, source.size.width}});
  const auto mix = pillow_rounding        ? MixManyRows<false>
                   : !vertical.is_short() ? MixManyRows<true>
                   : count == 2           ? MixFewRows<2>
                   : count == 3           ? MixFewRows<3>
                   : count == 4           ? MixFewRows<4>
                                          : MixFewRows<0>;
  mix(rows, vertical.weights(y), line);
}

// A horizontal filter, laid out in the order MixColumns() reads it. Each block of a vector
// works on one destination pixel, two taps at a time. A group of four vectors is then packed into
// one, block by block, so block b of vector v must hold the group's pixel 4b + v.
struct ColumnPlan {
  static constexpr int kVectorsPerGroup = 4;
  static constexpr int kBlocks = kVectorBytes / kBlockBytes;
  static constexpr int kBlockLanes = kBlockBytes / sizeof(int16_t);

  // A long weight is two 16-bit parts: a short weight, and this many bits below it.
  static constexpr int kLowBits = kLongBits - kShortBits;

  int pairs = 0;
  std::vector<uint32_t> starts;  // For each block, its first tap's place in the line.
  std::vector<int16_t> weights;  // For each vector, pair, part and block, two weights, repeated.

  void Arrange(const ResizeWeights& horizontal, int width, bool mirror) {
    const int parts = horizontal.is_short() ? 1 : 2;
    pairs = (horizontal.max_taps() + 1) / 2;
    starts.resize(hwy::RoundUpTo(width, kLanes32));
    weights.resize(starts.size() * pairs * parts * kBlockLanes);
    for (size_t x = 0; x < starts.size(); ++x) {
      const int inside = std::min<int>(x, width - 1);
      const int position = mirror ? width - 1 - inside : inside;
      const size_t vector = x / kLanes32 * kVectorsPerGroup + x % kVectorsPerGroup;
      const size_t block = x % kLanes32 / kVectorsPerGroup;
      starts[vector * kBlocks + block] = horizontal.taps(position).first * kChannels;
      const int32_t* two = horizontal.weights(position);
      int16_t* to = &weights[vector * pairs * parts * kLanes16 + block * kBlockLanes];
      const auto append = [&to](int32_t first, int32_t second) HWY_ATTR {
        constexpr hn::Full128<int16_t> kHalves;
        const auto both = hn::Set(hn::Full128<int32_t>(), (first & 0xFFFF) | second << 16);
        hn::StoreU(hn::BitCast(kHalves, both), kHalves, to);
        to += kLanes16;
      };
      for (int pair = 0; pair < pairs; ++pair, two += 2) {
        if (parts == 1) {
          append(two[0], two[1]);
        } else {
          constexpr int kLowMask = (1 << kLowBits) - 1;
          append(two[0] >> kLowBits, two[1] >> kLowBits);
          append(two[0] & kLowMask, two[1] & kLowMask);
        }
      }
    }
  }
};

// Turns the 16-bit values RGBrgb.. into RrGgBb.., so that each channel's two taps are adjacent.
constexpr int PairedByte(int i) {
  const int lane = i % kBlockBytes / 2;
  return 2 * (lane / 2 + lane % 2 * kChannels) + i % 2;
}

template <int kParts>
HWY_INLINE I32s MixPairs(const int16_t* line, const uint32_t* starts, const int16_t* weights,
                         int pairs) {
  constexpr int kShift = kLineBits + kShortBits;
  // The sum of the low parts is carried over before it can overflow.
  constexpr int kPairsPerCarry = 128;
  I32s sum = hn::Set(kI32, 1 << (kShift - 1));
  I32s low = hn::Zero(kI32);
  for (int pair = 0; pair < pairs;) {
    const int end = kParts == 1 ? pairs : std::min(pairs, pair + kPairsPerCarry);
    HWY_UNROLL(4)
    for (; pair < end; ++pair, weights += kParts * kLanes16) {
      const I16s pixels = LoadBlocks<1>(line + pair * 2 * kChannels, starts);
      const I16s paired =
          hn::BitCast(kI16, hn::TableLookupBytes(pixels, Constant<PairedByte>(kU8)));
      sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kI32, paired, hn::LoadU(kI16, weights)));
      if constexpr (kParts == 2) {
        low = hn::Add(low,
                      hn::WidenMulPairwiseAdd(kI32, paired, hn::LoadU(kI16, weights + kLanes16)));
      }
    }
    sum = hn::Add(sum, hn::ShiftRight<ColumnPlan::kLowBits>(low));
    low = hn::And(low, hn::Set(kI32, (1 << ColumnPlan::kLowBits) - 1));
  }
  return hn::ShiftRight<kShift>(sum);
}

// Horizontal pass. kPairs is the number of pairs of taps, or 0 to take it from `plan`.
template <int kPairs, int kParts = 1>
void MixColumns(const int16_t* line, const ColumnPlan& plan, uint8_t* to, int width) {
  const int pairs = kPairs > 0 ? kPairs : plan.pairs;
  const uint32_t* starts = plan.starts.data();
  const int16_t* weights = plan.weights.data();
  for (ptrdiff_t x = 0; x < width; x += kLanes32) {
    std::array<I32s, ColumnPlan::kVectorsPerGroup> sums;
    HWY_UNROLL(4)
    for (I32s& sum : sums) {
      sum = MixPairs<kParts>(line, starts, weights, pairs);
      starts += ColumnPlan::kBlocks;
      weights += pairs * kParts * kLanes16;
    }
    // Highway leaves the order of these lanes open; on x86 and NEON it is block by block.
    const U8s pixels = hn::ReorderDemote2To(kU8, hn::ReorderDemote2To(kI16, sums[0], sums[1]),
                                            hn::ReorderDemote2To(kI16, sums[2], sums[3]));
    StorePixels(hn::BitCast(kI32, pixels), to + x * kChannels, width - x);
  }
}

struct Scratch {
  // More than this is given back, so that one huge image does not keep its memory.
  static constexpr size_t kKeptBytes = 2 << 20;

  ResizeWeights vertical;
  ResizeWeights horizontal;
  ColumnPlan plan;
  std::vector<int16_t> line;

  size_t bytes() const {
    return vertical.bytes() + horizontal.bytes() + plan.starts.capacity() * sizeof(uint32_t) +
           (plan.weights.capacity() + line.capacity()) * sizeof(int16_t);
  }
};

// `source` holds the rows from `source_top` on, as far as they are needed.
void ResizeRows(ImageView source, int source_top, ResizeAxis rows, ResizeAxis columns,
                MutableImageView destination, const ResizeOptions& options, bool pillow_rounding) {
  thread_local Scratch scratch;
  auto& [vertical, horizontal, plan, line_storage] = scratch;
  const auto [height, width] = destination.size;
  const bool mix_rows = !rows.stays();
  const bool mix_columns = !columns.stays() || options.mirror;
  if (mix_rows) vertical.Compute(rows, options.filter, options.antialias, pillow_rounding);
  if (mix_columns) {
    horizontal.Compute(columns, options.filter, options.antialias, pillow_rounding);
    plan.Arrange(horizontal, width, options.mirror);
  }
  const auto mix = !horizontal.is_short() ? MixColumns<0, 2>
                   : plan.pairs == 1      ? MixColumns<1>
                   : plan.pairs == 2      ? MixColumns<2>
                   : plan.pairs == 3      ? MixColumns<3>
                   : plan.pairs == 4      ? MixColumns<4>
                                          : MixColumns<0>;

  // Room to align the line, for the last vectors, and for taps of weight zero beyond the last
  // pixel.
  line_storage.resize(source.row_bytes() + 3 * kLanes16 +
                      (mix_columns ? 2 * plan.pairs * kChannels : 0));
  int16_t* line = line_storage.data();
  while (!hn::IsAligned(kI16, line)) ++line;

  for (int y = 0; y < height; ++y) {
    if (mix_rows) {
      MixRows(source, source_top, vertical, pillow_rounding, y, line);
    } else {
      WidenRow(source.Row(rows.first + y - source_top), source.row_bytes(), line);
    }
    if (mix_columns) {
      mix(line, plan, destination.Row(y), width);
    } else {
      NarrowLine(line + ptrdiff_t{columns.first} * kChannels, destination.row_bytes(),
                 destination.Row(y));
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

namespace {

void ResizeNearest(ImageView source, ResizeAxis rows, ResizeAxis columns,
                   MutableImageView destination, const ResizeOptions& options) {
  std::vector<int> across = NearestPixels(columns, options.antialias);
  if (options.mirror) std::ranges::reverse(across);
  CopyGrid(source, NearestPixels(rows, options.antialias), across, destination);
}

ResizeAxis Untouched(int extent) { return {extent, extent, 0, extent}; }

// Pillow clamps to bytes between its passes, which shows where a filter overshoots. Such a filter
// would also enlarge any difference in those bytes, so they are exactly Pillow's.
void ResizeOneAxisAtATime(ImageView source, ResizeAxis rows, ResizeAxis columns,
                          MutableImageView destination, const ResizeOptions& options) {
  const auto resize = HWY_DYNAMIC_POINTER(ResizeRows);
  const auto [height, width] = source.size;
  ResizeOptions unmirrored = options;
  unmirrored.mirror = false;
  thread_local ThreadScratch<ImageBuffer> scratch;
  ImageBuffer& buffer = scratch.get();
  // Pillow goes horizontally first, except to shorten a very narrow image.
  if (height > 100 * width && rows.whole < height) {
    const MutableImageView between = buffer.Reset({rows.count, width});
    resize(source, 0, rows, Untouched(width), between, unmirrored, /*pillow_rounding=*/true);
    resize(between, 0, Untouched(rows.count), columns, destination, options,
           /*pillow_rounding=*/false);
    return;
  }
  const auto [top, count] = ResizeWeights::Reach(rows, options.filter, options.antialias);
  const MutableImageView between = buffer.Reset({count, columns.count});
  resize(source, 0, {height, height, top, count}, columns, between, options,
         /*pillow_rounding=*/true);
  resize(between, top, rows, Untouched(columns.count), destination, unmirrored,
         /*pillow_rounding=*/false);
}

}  // namespace

void Resize(ImageView source, MutableImageView destination, const ResizeOptions& options) {
  ResizeWindow(source, destination.size, 0, 0, destination, options);
}

void ResizeWindow(ImageView source, Size whole, int top, int left, MutableImageView destination,
                  const ResizeOptions& options) {
  const ResizeAxis rows = {source.size.height, whole.height, top, destination.size.height};
  const ResizeAxis columns = {source.size.width, whole.width, left, destination.size.width};
  if (source.size == whole) {
    (options.mirror ? Mirror : Copy)(source.Window({top, left, destination.size}), destination);
  } else if (options.filter == Filter::kNearest) {
    ResizeNearest(source, rows, columns, destination, options);
  } else if (options.antialias && options.filter != Filter::kLinear) {
    ResizeOneAxisAtATime(source, rows, columns, destination, options);
  } else {
    HWY_DYNAMIC_DISPATCH(ResizeRows)
    (source, 0, rows, columns, destination, options, /*pillow_rounding=*/false);
  }
}

}  // namespace ladle
#endif
