#include "core/kernels/blend.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>

#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

constexpr std::array kFactors = {0.0F, 0.1F, 1.0F, 1.9F, 1e9F};

constexpr std::array kDialects = {Dialect::kTensorFlow, Dialect::kPillow};

uint8_t Gray(Rgb pixel, Dialect dialect) {
  if (dialect == Dialect::kPillow) return PillowLuma(pixel);
  constexpr float kToUnit = 1.0F / 255;
  return static_cast<uint8_t>(
      (pixel[0] * kToUnit * 0.2989F + pixel[1] * kToUnit * 0.5870F + pixel[2] * kToUnit * 0.1140F) *
      255.5F);
}

TEST(SumGray, AddsEachPixelOnce) {
  ForEachSource([](const TestImage& image) {
    for (const Dialect dialect : kDialects) {
      uint64_t sum = 0;
      for (int y = 0; y < image.size().height; ++y) {
        for (int x = 0; x < image.size().width; ++x) sum += Gray(image.At(y, x), dialect);
      }
      ForEachTarget([&] { EXPECT_EQ(SumGray(image.view(), dialect), sum); });
    }
  });
}

TEST(SumGray, MatchesTensorFlowAndPillowOverAllColours) {
  TestImage image({4096, 4096});
  image.SetEach([](int y, int x) {
    return Rgb{static_cast<uint8_t>(y), static_cast<uint8_t>(x),
               static_cast<uint8_t>(y / 256 * 16 + x / 256)};
  });
  // The sum of tf.image.rgb_to_grayscale in TensorFlow 2.19.
  ForEachTarget([&] { EXPECT_EQ(SumGray(image.view(), Dialect::kTensorFlow), 2134686634U); });
  // The sum of convert("L") in Pillow 12.3.
  ForEachTarget([&] { EXPECT_EQ(SumGray(image.view(), Dialect::kPillow), 2139095177U); });
}

TEST(BlendWithGray, BlendsIntoAnotherImageOrInPlace) {
  ForEachSource([](const TestImage& source) {
    for (const float factor : kFactors) {
      for (const Dialect dialect : kDialects) {
        const auto reference = [&](int y, int x) {
          Rgb pixel = source.At(y, x);
          const uint8_t gray = Gray(pixel, dialect);
          for (uint8_t& value : pixel) value = Blend(gray, value, factor);
          return pixel;
        };
        ExpectWrites(
            source.size(), [&](auto to) { BlendWithGray(source.view(), factor, dialect, to); },
            reference);
        ExpectTurns(
            source, [&](auto image) { BlendWithGray(image, factor, dialect, image); }, reference);
      }
    }
  });
}

void ExpectBlendsWithSmoothed(const TestImage& source, float factor) {
  for (const Dialect dialect : kDialects) {
    const auto reference = [&](int y, int x) {
      Rgb pixel = source.At(y, x);
      if (y == 0 || x == 0 || y == source.size().height - 1 || x == source.size().width - 1)
        return pixel;
      for (int c = 0; c < kChannels; ++c) {
        int sum = 4 * pixel[c];
        for (int i = 0; i < 9; ++i) sum += source.At(y + i / 3 - 1, x + i % 3 - 1)[c];
        pixel[c] = Blend(dialect == Dialect::kPillow ? std::lround(sum / 13.0) : sum / 13, pixel[c],
                         factor);
      }
      return pixel;
    };
    ExpectWrites(
        source.size(), [&](auto to) { BlendWithSmoothed(source.view(), factor, dialect, to); },
        reference);
  }
}

TEST(BlendWithSmoothed, BlendsTheInteriorAndCopiesTheEdge) {
  ForEachSource([](const TestImage& source) {
    for (const float factor : kFactors) ExpectBlendsWithSmoothed(source, factor);
  });
}

TEST(BlendWithSmoothed, DividesTheLargestSumsExactly) {
  TestImage bright({20, 40});
  bright.SetEach([&](int y, int x) {
    return Rgb{255, static_cast<uint8_t>(bright.At(y, x)[1] | 254),
               static_cast<uint8_t>(bright.At(y, x)[2] | 240)};
  });
  ExpectBlendsWithSmoothed(bright, 0);
}

TEST(Blend, KeepsItsGoldenBytes) {
  const TestImage source({61, 83});
  ExpectGolden(
      source.size(),
      [&](auto to) { BlendWithGray(source.view(), 1.72F, Dialect::kTensorFlow, to); },
      0x379bf0207bf1add8U);
  ExpectGolden(
      source.size(),
      [&](auto to) { BlendWithSmoothed(source.view(), 0.28F, Dialect::kTensorFlow, to); },
      0x228eda402d23d952U);
  ExpectGolden(
      source.size(), [&](auto to) { BlendWithGray(source.view(), 1.72F, Dialect::kPillow, to); },
      0xc3e60aef82cf4ef4U);
  ExpectGolden(
      source.size(),
      [&](auto to) { BlendWithSmoothed(source.view(), 0.28F, Dialect::kPillow, to); },
      0xf295fd600fa0c155U);
}

}  // namespace
}  // namespace ladle
