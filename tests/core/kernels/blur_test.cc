#include "core/kernels/blur.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

// A bell with long, thin tails.
std::vector<float> Bell(int taps, double width) {
  const int radius = taps / 2;
  const auto height = [&](int i) {
    return 1 / (1 + (i - radius) * (i - radius) / (width * width));
  };
  double total = 0;
  for (int i = 0; i < taps; ++i) total += height(i);
  std::vector<float> weights(taps);
  for (int i = 0; i < taps; ++i) weights[i] = height(i) / total;
  return weights;
}

int Reflect(int position, int size) {
  if (size == 1) return 0;
  const int phase = std::abs(position) % (2 * size - 2);
  return phase < size ? phase : 2 * size - 2 - phase;
}

void ExpectBlurs(const TestImage& source, const std::vector<float>& weights) {
  SCOPED_TRACE(testing::Message() << weights.size() << " taps");
  const Size size = source.size();
  const int radius = weights.size() / 2;
  std::vector<std::array<double, kChannels>> across(size.pixels());
  for (int i = 0; i < size.pixels(); ++i) {
    for (int tap = 0; tap < weights.size(); ++tap) {
      const Rgb pixel =
          source.At(i / size.width, Reflect(i % size.width + tap - radius, size.width));
      for (int c = 0; c < kChannels; ++c) across[i][c] += double{weights[tap]} * pixel[c];
    }
  }
  const auto reference = [&](int y, int x) {
    Rgb pixel;
    for (int c = 0; c < kChannels; ++c) {
      double sum = 0;
      for (int tap = 0; tap < weights.size(); ++tap)
        sum += weights[tap] * across[Reflect(y + tap - radius, size.height) * size.width + x][c];
      pixel[c] = std::lround(sum);
    }
    return pixel;
  };
  ExpectWrites(
      size, [&](auto to) { Blur(source.view(), weights, to); }, reference, /*tolerance=*/1);
}

TEST(Blur, StaysWithinOneLevelEvenOnImagesSmallerThanTheFilter) {
  ForEachSource([](const TestImage& source) {
    for (const int taps : {1, 3, 5, 23, 31, 33, kMaxBlurTaps}) ExpectBlurs(source, Bell(taps, 1.5));
  });
}

TEST(Blur, StaysWithinOneLevelAtFullContrast) {
  for (int taps = 1; taps < 40; taps += 2) {
    for (const double width : {0.02, 1.0, 50.0})
      ExpectBlurs(FullContrast({37, 41}), Bell(taps, width));
  }
}

TEST(Blur, KeepsFlatImagesFlat) {
  const auto flat = [](int, int) { return Rgb{255, 1, 127}; };
  TestImage source({9, 21});
  source.SetEach(flat);
  for (int taps = 1; taps <= kMaxBlurTaps; taps += 2) {
    ExpectWrites(source.size(), [&](auto to) { Blur(source.view(), Bell(taps, 0.7), to); }, flat);
  }
}

TEST(Blur, KeepsItsGoldenBytes) {
  const TestImage source({61, 83});
  ExpectGolden(
      source.size(), [&](auto to) { Blur(source.view(), Bell(3, 1.5), to); }, 0x68409ebdd2ec0624U);
  ExpectGolden(
      source.size(), [&](auto to) { Blur(source.view(), Bell(23, 1.5), to); }, 0x2f53d1fed7847bb7U);
  ExpectGolden(
      source.size(), [&](auto to) { Blur(source.view(), Bell(51, 1.5), to); }, 0xb25b6d0f7b8ac640U);
}

}  // namespace
}  // namespace ladle
