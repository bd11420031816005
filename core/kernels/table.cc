#include "core/kernels/table.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/table.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

// Looks up 128 entries with each permutation of two 64-byte vectors.
HWY_INLINE U8s LookUpInVectors(const Table& table, U8s values) {
  const auto indices = hn::IndicesFromVec(kU8, hn::And(values, hn::Set(kU8, 127)));
  const U8s low =
      hn::TwoTablesLookupLanes(kU8, hn::LoadU(kU8, &table[0]), hn::LoadU(kU8, &table[64]), indices);
  const U8s high = hn::TwoTablesLookupLanes(kU8, hn::LoadU(kU8, &table[128]),
                                            hn::LoadU(kU8, &table[192]), indices);
  return hn::IfThenElse(hn::TestBit(values, hn::Set(kU8, 128)), high, low);
}

// Looks up 16 entries with each block shuffle, then lets bits 4 to kBit choose among the results.
// Bit 7 needs no choice, because it makes a shuffle give zero.
template <int kBit = 6>
HWY_INLINE U8s LookUpInBlocks(const uint8_t* entries, U8s values) {
  if constexpr (kBit < 4) {
    const U8s low = hn::And(values, hn::Set(kU8, 128 + 15));
    const U8s high = hn::Xor(low, hn::Set(kU8, 128));
    return hn::Or(hn::TableLookupBytesOr0(hn::LoadDup128(kU8, entries), low),
                  hn::TableLookupBytesOr0(hn::LoadDup128(kU8, entries + 128), high));
  } else {
    return hn::IfThenElse(hn::TestBit(values, hn::Set(kU8, 1 << kBit)),
                          LookUpInBlocks<kBit - 1>(entries + (1 << kBit), values),
                          LookUpInBlocks<kBit - 1>(entries, values));
  }
}

HWY_INLINE U8s LookUp(const Table& table, U8s values) {
  return kVectorBytes == 64 ? LookUpInVectors(table, values) : LookUpInBlocks(table.data(), values);
}

void ApplyOneTable(const uint8_t* from, const Table& table, uint8_t* to, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kVectorBytes) {
    StoreUpTo(LookUp(table, hn::LoadU(kU8, from + i)), kU8, to + i, bytes - i);
  }
}

void ApplyThreeTables(const uint8_t* from, const ChannelTables& tables, uint8_t* to,
                      int64_t bytes) {
  constexpr int kStep = kChannels * kVectorBytes;
  std::array<uint8_t, kStep> ragged_end;
  for (int64_t i = 0; i < bytes; i += kStep) {
    const bool whole = bytes - i >= kStep;
    U8s red, green, blue;
    hn::LoadInterleaved3(kU8, from + i, red, green, blue);
    hn::StoreInterleaved3(LookUp(tables[0], red), LookUp(tables[1], green), LookUp(tables[2], blue),
                          kU8, whole ? to + i : ragged_end.data());
    if (!whole) std::memcpy(to + i, ragged_end.data(), bytes - i);
  }
}

void ApplyTablesByValue(const uint8_t* from, const ChannelTables& tables, uint8_t* to,
                        int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kChannels) {
    HWY_UNROLL(3)
    for (int c = 0; c < kChannels; ++c) to[i + c] = tables[c][from[i + c]];
  }
}

void ApplyTablesToRows(ImageView source, const ChannelTables& given, MutableImageView destination) {
  // Stores might alias the tables, so each lookup loads them again: keep that within cache lines.
  alignas(kVectorBytes) const ChannelTables tables = given;
  const bool one_table = tables[0] == tables[1] && tables[0] == tables[2];
  ForEachStretch(
      [&](int y, int64_t pixels) HWY_ATTR {
        // With a single block per vector, the shuffles would outnumber the values.
        if (kVectorBytes == kBlockBytes) {
          ApplyTablesByValue(source.Row(y), tables, destination.Row(y), pixels * kChannels);
        } else if (one_table) {
          ApplyOneTable(source.Row(y), tables[0], destination.Row(y), pixels * kChannels);
        } else {
          ApplyThreeTables(source.Row(y), tables, destination.Row(y), pixels * kChannels);
        }
      },
      source, destination);
}

HWY_INLINE void CountPixel(const uint8_t* pixel, ChannelHistograms& counts) {
  HWY_UNROLL(3)
  for (int c = 0; c < kChannels; ++c) ++counts[c][pixel[c]];
}

ChannelHistograms CountValuesInRows(ImageView image) {
  // Neighbours are often equal. Counting them apart keeps one from waiting for the other's store.
  ChannelHistograms even = {};
  ChannelHistograms odd = {};
  ForEachStretch(
      [&](int y, int64_t pixels) HWY_ATTR {
        const uint8_t* pixel = image.Row(y);
        for (int64_t x = 1; x < pixels; x += 2, pixel += 2 * kChannels) {
          CountPixel(pixel, even);
          CountPixel(pixel + kChannels, odd);
        }
        if (pixels % 2 != 0) CountPixel(pixel, even);
      },
      image);
  for (int c = 0; c < kChannels; ++c) {
    for (int value = 0; value < even[c].size(); ++value) even[c][value] += odd[c][value];
  }
  return even;
}

uint64_t SumValuesInRows(ImageView image) {
  constexpr hn::ScalableTag<uint64_t> kU64;
  auto sums = hn::Zero(kU64);
  ForEachStretch(
      [&](int y, int64_t pixels) HWY_ATTR {
        const uint8_t* from = image.Row(y);
        int64_t bytes = pixels * kChannels;
        const auto sum = [&](int k) HWY_ATTR {
          return hn::SumsOf8(hn::LoadU(kU8, from + k * kVectorBytes));
        };
        for (; bytes >= 4 * kVectorBytes; from += 4 * kVectorBytes, bytes -= 4 * kVectorBytes) {
          sums = hn::Add(sums, hn::Add(hn::Add(sum(0), sum(1)), hn::Add(sum(2), sum(3))));
        }
        for (; bytes > 0; from += kVectorBytes, bytes -= kVectorBytes) {
          const auto inside = hn::FirstN(kU8, std::min<int64_t>(bytes, kVectorBytes));
          sums = hn::Add(sums, hn::SumsOf8(hn::IfThenElseZero(inside, hn::LoadU(kU8, from))));
        }
      },
      image);
  return hn::ReduceSum(kU64, sums);
}

ValueRange FindValueRangeInRows(ImageView image) {
  // Stepping by whole pixels keeps each lane on one channel.
  constexpr int kStep = kVectorBytes / kChannels * kChannels;
  U8s lowest = hn::Set(kU8, 255);
  U8s highest = hn::Zero(kU8);
  ForEachStretch(
      [&](int y, int64_t pixels) HWY_ATTR {
        const uint8_t* from = image.Row(y);
        int64_t bytes = pixels * kChannels;
        for (; bytes >= kVectorBytes; from += kStep, bytes -= kStep) {
          lowest = hn::Min(lowest, hn::LoadU(kU8, from));
          highest = hn::Max(highest, hn::LoadU(kU8, from));
        }
        const auto inside = hn::FirstN(kU8, bytes);
        lowest = hn::MaskedMinOr(lowest, inside, lowest, hn::LoadU(kU8, from));
        highest = hn::MaskedMaxOr(highest, inside, highest, hn::LoadU(kU8, from));
      },
      image);
  ValueRange range = {};
  for (int c = 0; c < kChannels; ++c) {
    const auto channel = hn::Eq(Constant<ChannelOfByte>(kU8), hn::Set(kU8, c));
    range.lowest[c] = hn::ReduceMin(kU8, hn::IfThenElse(channel, lowest, hn::Set(kU8, 255)));
    range.highest[c] = hn::ReduceMax(kU8, hn::IfThenElseZero(channel, highest));
  }
  return range;
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(ApplyTablesToRows);
HWY_EXPORT(CountValuesInRows);
HWY_EXPORT(SumValuesInRows);
HWY_EXPORT(FindValueRangeInRows);

void ApplyTables(ImageView source, const ChannelTables& tables, MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(ApplyTablesToRows)(source, tables, destination);
}

ChannelHistograms CountValues(ImageView image) {
  return HWY_DYNAMIC_DISPATCH(CountValuesInRows)(image);
}

uint64_t SumValues(ImageView image) { return HWY_DYNAMIC_DISPATCH(SumValuesInRows)(image); }

ValueRange FindValueRange(ImageView image) {
  return HWY_DYNAMIC_DISPATCH(FindValueRangeInRows)(image);
}

}  // namespace ladle
#endif
