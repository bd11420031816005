#include "core/kernels/resize.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

using Colour = std::array<double, kChannels>;

// The triangle filter at one position of one axis, in double.
Colour Filter(int position, int from, int to, bool antialias,
              const std::function<Colour(int)>& source) {
  const double scale = static_cast<double>(from) / to;
  const double radius = antialias ? std::max(scale, 1.0) : 1.0;
  const double centre = (position + 0.5) * scale - 0.5;
  Colour sum = {};
  double total = 0;
  for (int i = std::max<int>(0, std::ceil(centre - radius)); i < from && i < centre + radius; ++i) {
    const double weight = 1 - std::abs(i - centre) / radius;
    const Colour colour = source(i);
    for (int c = 0; c < kChannels; ++c) sum[c] += weight * colour[c];
    total += weight;
  }
  for (double& value : sum) value /= total;
  return sum;
}

// The reference is the exact result, except that with antialiasing it rounds between the passes,
// as Pillow does.
void ExpectResizes(const TestImage& source, Size size) {
  const Size from = source.size();
  SCOPED_TRACE(testing::Message() << "from " << from.height << "x" << from.width);
  for (const bool antialias : {false, true}) {
    TestImage expected(size);
    expected.SetEach([&](int y, int x) {
      const Colour exact = Filter(y, from.height, size.height, antialias, [&](int row) {
        Colour colour = Filter(x, from.width, size.width, antialias, [&](int column) {
          const Rgb pixel = source.At(row, column);
          return Colour{1.0 * pixel[0], 1.0 * pixel[1], 1.0 * pixel[2]};
        });
        if (antialias) {
          for (double& value : colour) value = std::round(value);
        }
        return colour;
      });
      Rgb pixel;
      for (int c = 0; c < kChannels; ++c) pixel[c] = std::lround(exact[c]);
      return pixel;
    });
    ExpectWrites(
        size, [&](auto to) { Resize(source.view(), to, {.antialias = antialias}); },
        [&](int y, int x) { return expected.At(y, x); }, /*tolerance=*/1);
  }
}

TEST(Resize, StaysWithinOneLevelBetweenOddSizes) {
  ForEachSource([](const TestImage& source) {
    for (const Size size : kTestSizes) ExpectResizes(source, size);
  });
}

TEST(Resize, StaysWithinOneLevelForEveryFilterLength) {
  for (int side = 18; side < 230; side += 7) {
    TestImage source({side, side + 1});
    // Full contrast brings out errors in the weights.
    source.SetEach([&](int y, int x) {
      Rgb pixel = source.At(y, x);
      for (uint8_t& value : pixel) value = value < 128 ? 0 : 255;
      return pixel;
    });
    ExpectResizes(source, {17, 19});
  }
}

TEST(Resize, HandlesTheLongestSides) {
  ExpectResizes(TestImage({2, 65535}), {3, 1});
  ExpectResizes(TestImage({65535, 1}), {2, 3});
  ExpectResizes(TestImage({1, 65535}), {1, 65534});
  ExpectResizes(TestImage({2, 3}), {1, 65535});
  ExpectResizes(TestImage({3, 2}), {65535, 1});
}

TEST(Resize, KeepsFlatImagesFlat) {
  const auto flat = [](int, int) { return Rgb{255, 1, 127}; };
  for (const int side : {3, 50, 165, 900}) {
    TestImage source({side, side});
    source.SetEach(flat);
    ExpectWrites({17, 19}, [&](auto to) { Resize(source.view(), to, {}); }, flat);
  }
}

TEST(Resize, CopiesWhenTheSizeStays) {
  ForEachSource([](const TestImage& source) {
    ExpectWrites(
        source.size(), [&](auto to) { Resize(source.view(), to, {}); },
        [&](int y, int x) { return source.At(y, x); });
  });
}

TEST(Resize, MirrorsExactlyAsALaterMirrorWould) {
  ForEachSource([](const TestImage& source) {
    for (const Size size : {Size{2, 3}, Size{5, 17}, Size{32, 32}}) {
      TestImage plain(size);
      Resize(source.view(), plain.view(), {});
      ExpectWrites(
          size, [&](auto to) { Resize(source.view(), to, {.mirror = true}); },
          [&](int y, int x) { return plain.At(y, size.width - 1 - x); });
    }
  });
}

TEST(Resize, KeepsItsGoldenBytes) {
  const TestImage source({187, 330});
  ExpectGolden({224, 224}, [&](auto to) { Resize(source.view(), to, {}); }, 0x7ed13161acca8433U);
  ExpectGolden(
      {224, 224}, [&](auto to) { Resize(source.view(), to, {.antialias = false}); },
      0xc6bc5298e147d26fU);
  ExpectGolden({11, 13}, [&](auto to) { Resize(source.view(), to, {}); }, 0x94428966338a95deU);
}

}  // namespace
}  // namespace ladle
