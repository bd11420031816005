#include "core/kernels/hsv.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

// The textbook round trip, in double.
Rgb Adjusted(Rgb pixel, double hue_turns, double saturation_factor) {
  const auto [red, green, blue] = pixel;
  const double value = std::ranges::max(pixel);
  const double chroma = value - std::ranges::min(pixel);
  if (chroma == 0) return pixel;
  const double old_hue = value == red     ? (green - blue) / chroma
                         : value == green ? 2 + (blue - red) / chroma
                                          : 4 + (red - green) / chroma;
  const double hue = std::fmod(old_hue + 6 * hue_turns + 12, 6);
  const double saturation = std::min(1.0, chroma / value * saturation_factor);
  const int sector = static_cast<int>(hue);
  const auto level = [&](double drop) {
    return static_cast<uint8_t>(std::lround(value * (1 - saturation * drop)));
  };
  const uint8_t v = level(0), p = level(1), q = level(hue - sector), t = level(1 - (hue - sector));
  return std::to_array<Rgb>(
      {{v, t, p}, {q, v, p}, {p, v, t}, {p, q, v}, {t, p, v}, {v, p, q}})[sector];
}

TEST(AdjustHsv, StaysWithinOneLevelIntoAnotherImageOrInPlace) {
  const auto check = [](const TestImage& source) {
    for (const float turns : {-0.5F, -0.13F, 0.0F, 0.31F, 0.5F}) {
      for (const float factor : {0.0F, 0.4F, 1.0F, 1.7F, 1e9F}) {
        const auto reference = [&](int y, int x) {
          return Adjusted(source.At(y, x), turns, factor);
        };
        ExpectWrites(
            source.size(), [&](auto to) { AdjustHsv(source.view(), turns, factor, to); }, reference,
            /*tolerance=*/1);
        ExpectTurns(
            source, [&](auto image) { AdjustHsv(image, turns, factor, image); }, reference,
            /*tolerance=*/1);
      }
    }
  };
  ForEachSource(check);
  check(FullContrast({9, 21}));
}

TEST(AdjustHsv, ChangesNothingWhenAskedForNothing) {
  const TestImage source({300, 300});
  ExpectWrites(
      source.size(), [&](auto to) { AdjustHsv(source.view(), 0, 1, to); },
      [&](int y, int x) { return source.At(y, x); });
}

TEST(AdjustHsv, KeepsItsGoldenBytes) {
  const TestImage source({61, 83});
  ExpectGolden(
      source.size(), [&](auto to) { AdjustHsv(source.view(), 0.21F, 1.3F, to); },
      0xcbaf84b024d522d9U);
}

}  // namespace
}  // namespace ladle
