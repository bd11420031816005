#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/kernels/warp.h"
#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

constexpr Rgb kFill = {128, 64, 32};
constexpr std::array kFilters = {Filter::kNearest, Filter::kLinear, Filter::kCubic};
constexpr PillowAffine kRotation = {0.866025403784439, -0.5, 3.3, 0.5, 0.866025403784439, -4.7};

bool FitsFixedPoint(const PillowAffine& a, Size size) {
  for (const int x : {0, size.width}) {
    for (const int y : {0, size.height}) {
      if (!(std::abs(x * a.xx + y * a.xy + a.x0) < 32768 &&
            std::abs(x * a.yx + y * a.yy + a.y0) < 32768))
        return false;
    }
  }
  return true;
}

Rgb Nearest(const TestImage& source, const PillowAffine& a, Size size, int y, int x) {
  const bool fixed_point = (a.xy != 0 || a.yx != 0) && FitsFixedPoint(a, size);
  const auto coordinate = [&](double per_x, double per_y, double origin) {
    if (fixed_point) {
      const auto fix = [](double value) { return std::floor(value * 65536 + 0.5); };
      return (fix(origin + per_x * 0.5 + per_y * 0.5) + x * fix(per_x) + y * fix(per_y)) / 65536;
    }
    double sum = origin + per_y * 0.5 + per_x * 0.5;
    for (int i = 0; i < y; ++i) sum += per_y;
    for (int i = 0; i < x; ++i) sum += per_x;
    return sum;
  };
  const double column = coordinate(a.xx, a.xy, a.x0);
  const double row = coordinate(a.yx, a.yy, a.y0);
  const auto [height, width] = source.size();
  return row >= 0 && row < height && column >= 0 && column < width ? source.At(row, column) : kFill;
}

template <typename Tap>
double FilterAxis(double coordinate, int size, Filter filter, Tap tap) {
  const int whole = std::floor(coordinate - 0.5);
  const double d = coordinate - 0.5 - whole;
  const auto at = [&](int i) -> double { return tap(std::clamp(whole + i, 0, size - 1)); };
  const double q = at(0), r = at(1);
  if (filter == Filter::kLinear) return q + d * (r - q);
  const double p = at(-1), s = at(2);
  return q + d * (r - p + d * (2 * (p - q) + r - s + d * (q - p - r + s)));
}

Rgb Interpolated(const TestImage& source, const PillowAffine& a, Filter filter, int y, int x) {
  const double column = a.xx * (x + 0.5) + a.xy * (y + 0.5) + a.x0;
  const double row = a.yx * (x + 0.5) + a.yy * (y + 0.5) + a.y0;
  const Size size = source.size();
  if (!(row >= 0 && row < size.height && column >= 0 && column < size.width)) return kFill;
  Rgb pixel;
  for (int c = 0; c < kChannels; ++c) {
    const double value = FilterAxis(row, size.height, filter, [&](int i) {
      return FilterAxis(column, size.width, filter, [&](int j) { return source.At(i, j)[c]; });
    });
    pixel[c] = std::clamp(value, 0.0, 255.0);
  }
  return pixel;
}

void ExpectWarps(const TestImage& source, const PillowAffine& affine, Size size) {
  for (const Filter filter : kFilters) {
    SCOPED_TRACE(testing::Message() << "filter " << static_cast<int>(filter) << ", xx " << affine.xx
                                    << ", x0 " << affine.x0);
    const bool nearest = filter == Filter::kNearest;
    ExpectWrites(
        size, [&](auto to) { WarpLikePillow(source.view(), affine, filter, kFill, to); },
        [&](int y, int x) {
          return nearest ? Nearest(source, affine, size, y, x)
                         : Interpolated(source, affine, filter, y, x);
        },
        /*tolerance=*/nearest ? 0 : 1);
  }
}

TEST(WarpLikePillow, RotatesShearsShiftsAndScalesAsPillowDoes) {
  const auto check = [](const TestImage& source) {
    for (const PillowAffine& affine :
         std::to_array<PillowAffine>({{},
                                      kRotation,
                                      {.xy = 0.3},
                                      {.xy = -0.2},
                                      {.yx = -0.3},
                                      {.x0 = 2.5},
                                      {.x0 = -0.5, .y0 = 1.25},
                                      {.xx = -1, .x0 = 20},
                                      {.xx = 0.1, .yy = 0.7},
                                      {-0.6, 0.8, 9, -0.8, -0.6, 14},
                                      {0, 1, 0, 1, 0, 0},
                                      {.xx = 3000, .xy = 0.5, .x0 = -4500}})) {
      ExpectWarps(source, affine, source.size());
      ExpectWarps(source, affine, {7, 19});
    }
  };
  ForEachSource(check);
  check(FullContrast({40, 300}));
}

TEST(WarpLikePillow, HandlesTheLongestSides) {
  ExpectWarps(TestImage({2, 65535}), {.xx = 1.01, .xy = 0.3, .x0 = 65000}, {2, 600});
  ExpectWarps(TestImage({2, 65535}), {.xx = 54.1, .xy = 0.3}, {2, 600});
  ExpectWarps(TestImage({65535, 1}), {.yx = 0.1, .yy = 120.7}, {600, 1});
}

TEST(WarpLikePillow, StaysInsideTheSourceForHugeCoordinatesAndThoseThatAreNotFinite) {
  const TestImage source({5, 17});
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const double bad : {1e300, -1e300, kInfinity, -kInfinity, std::nan("")}) {
    for (const PillowAffine& affine : std::to_array<PillowAffine>(
             {{.xx = bad}, {.xy = bad}, {.x0 = bad}, {.yx = bad}, {.xx = bad, .x0 = -bad / 2}})) {
      ExpectWarps(source, affine, source.size());
    }
  }
}

TEST(WarpLikePillow, KeepsFlatImagesFlat) {
  const auto flat = [](int, int) { return Rgb{255, 1, 127}; };
  TestImage source({30, 40});
  source.SetEach(flat);
  for (const Filter filter : kFilters) {
    ExpectWrites(
        source.size(),
        [&](auto to) { WarpLikePillow(source.view(), kRotation, filter, flat(0, 0), to); }, flat);
  }
}

TEST(WarpLikePillow, KeepsItsGoldenBytes) {
  const TestImage source({61, 83});
  const auto expect = [&](const PillowAffine& affine, Filter filter, uint64_t hash) {
    ExpectGolden(
        source.size(), [&](auto to) { WarpLikePillow(source.view(), affine, filter, kFill, to); },
        hash);
  };
  expect(kRotation, Filter::kNearest, 0xd16c5338c3fb708eU);
  expect(kRotation, Filter::kLinear, 0x0a2d45e8bdfcd3aeU);
  expect(kRotation, Filter::kCubic, 0x4e3fc3d7e6339c05U);
  expect({.xy = 0.27}, Filter::kCubic, 0x941c522232eb2e1eU);
}

}  // namespace
}  // namespace ladle
