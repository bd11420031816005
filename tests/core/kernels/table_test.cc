#include "core/kernels/table.h"

#include <gtest/gtest.h>

#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

// A different permutation for each odd multiplier.
Table Scramble(int multiplier) {
  Table table;
  for (int value = 0; value < table.size(); ++value) table[value] = value * multiplier + 7;
  return table;
}

TEST(ApplyTables, LooksUpEachChannelIntoAnotherImageOrInPlace) {
  for (const ChannelTables& tables : {ChannelTables{Scramble(37), Scramble(37), Scramble(37)},
                                      ChannelTables{Scramble(37), Scramble(37), Scramble(5)},
                                      ChannelTables{Scramble(3), Scramble(101), Scramble(5)}}) {
    ForEachSource([&](const TestImage& source) {
      const auto reference = [&](int y, int x) {
        const auto [red, green, blue] = source.At(y, x);
        return Rgb{tables[0][red], tables[1][green], tables[2][blue]};
      };
      ExpectWrites(
          source.size(), [&](auto to) { ApplyTables(source.view(), tables, to); }, reference);
      ExpectTurns(source, [&](auto image) { ApplyTables(image, tables, image); }, reference);
    });
  }
}

TEST(ApplyTables, KeepsItsGoldenBytes) {
  const TestImage source({61, 83});
  const ChannelTables tables = {Scramble(3), Scramble(101), Scramble(5)};
  ExpectGolden(
      source.size(), [&](auto to) { ApplyTables(source.view(), tables, to); }, 0xb15d88fb33b6f505U);
}

TEST(CountValues, CountsEachPixelOnce) {
  ForEachSource([](const TestImage& image) {
    ChannelHistograms counts = {};
    for (int y = 0; y < image.size().height; ++y) {
      for (int i = 0; i < image.view().row_bytes(); ++i)
        ++counts[i % kChannels][image.view().Row(y)[i]];
    }
    ForEachTarget([&] { EXPECT_EQ(CountValues(image.view()), counts); });
  });
}

TEST(SumValues, AddsEachValueOnce) {
  ForEachSource([](const TestImage& image) {
    uint64_t sum = 0;
    for (int y = 0; y < image.size().height; ++y) {
      for (int i = 0; i < image.view().row_bytes(); ++i) sum += image.view().Row(y)[i];
    }
    ForEachTarget([&] { EXPECT_EQ(SumValues(image.view()), sum); });
  });
}

TEST(FindValueRange, FindsALoneExtremeInAnyColumnAndIgnoresTheGuards) {
  ForEachSource([](TestImage image) {
    const int height = image.size().height;
    for (int column = 0; column < image.size().width; ++column) {
      image.SetEach([&](int y, int x) {
        return y == height - 1 && x == column ? Rgb{90, 130, 140} : Rgb{100, 120, 140};
      });
      const bool alone = image.size().pixels() == 1;
      ForEachTarget([&] {
        const ValueRange range = FindValueRange(image.view());
        EXPECT_EQ(range.lowest, (alone ? Rgb{90, 130, 140} : Rgb{90, 120, 140}));
        EXPECT_EQ(range.highest, (alone ? Rgb{90, 130, 140} : Rgb{100, 130, 140}));
      });
    }
  });
}

}  // namespace
}  // namespace ladle
