#include "core/kernels/warp.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

// TensorFlow's REFLECT.
float Reflect(float coordinate, int size) {
  const int64_t period = 2 * size;
  if (coordinate < 0) {
    coordinate += period * static_cast<int64_t>(-coordinate / period);
    coordinate = coordinate < -size ? coordinate + period : -coordinate - 1;
  } else if (coordinate > size - 1) {
    coordinate -= period * static_cast<int64_t>(coordinate / period);
    if (coordinate >= size) coordinate = period - coordinate - 1;
  }
  return std::clamp<float>(coordinate, 0, size - 1);
}

void ExpectWarps(const TestImage& source, const Affine& affine) {
  const Size size = source.size();
  for (const auto mode : {Border::kConstant, Border::kSymmetric}) {
    SCOPED_TRACE(testing::Message() << "mode " << mode << ", x0 " << affine.x0);
    const Border border = {mode, {128, 64, 32}};
    const auto nearest = [&](float coordinate, int length) {
      return std::round(mode == Border::kConstant ? coordinate : Reflect(coordinate, length));
    };
    ExpectWrites(
        size, [&](auto to) { WarpNearest(source.view(), affine, border, to); },
        [&](int y, int x) {
          const float column = nearest(affine.xx * x + affine.xy * y + affine.x0, size.width);
          const float row = nearest(affine.yx * x + affine.yy * y + affine.y0, size.height);
          const bool inside = row >= 0 && row < size.height && column >= 0 && column < size.width;
          return inside ? source.At(row, column) : border.fill;
        });
  }
}

constexpr Affine kRotation = {0.8660254F, -0.5F, 3.3F, 0.5F, 0.8660254F, -4.7F};

TEST(WarpNearest, RotatesShearsAndScalesAsTensorFlowDoes) {
  ForEachSource([](const TestImage& source) {
    for (const Affine& affine :
         {Affine{}, kRotation, Affine{.xy = 0.3F}, Affine{.yx = -0.3F}, Affine{.xx = -1, .x0 = 20},
          Affine{.xx = 7.5F, .x0 = -300, .yy = 0.25F}, Affine{0, 1, 0, 1, 0, 0}}) {
      ExpectWarps(source, affine);
    }
  });
}

TEST(WarpNearest, RoundsTranslationsAsTensorFlowDoes) {
  ForEachSource([](const TestImage& source) {
    // Adding x to the shifts just short of a half rounds them up from some column on.
    for (const float shift :
         {0.5F, -0.5F, 0.49999997F, -0.49999997F, 0.499999F, 2.5F, -7.0F, 1e9F}) {
      ExpectWarps(source, {.x0 = shift});
      ExpectWarps(source, {.y0 = shift});
    }
  });
}

TEST(WarpNearest, ShiftsByFractionsAndFarPastTheEdges) {
  ForEachSource([](const TestImage& source) {
    for (const float shift : {0.3F, -0.3F, 0.7F, -0.7F, 4.489F, -4.511F, 70.2F, -333.8F}) {
      ExpectWarps(source, {.x0 = shift, .y0 = -shift});
    }
  });
}

TEST(WarpNearest, HandlesTheLongestSides) {
  ExpectWarps(TestImage({2, 65535}), {.x0 = 30000.488F});
  ExpectWarps(TestImage({2, 65535}), {.xx = 1.01F, .x0 = -100});
  ExpectWarps(TestImage({65535, 1}), {.yy = 1.01F, .y0 = -100});
}

TEST(WarpNearest, StaysInsideTheSourceForCoordinatesThatAreNotFinite) {
  const TestImage source({5, 17});
  for (const float bad : {std::numeric_limits<float>::infinity(), std::nanf("")}) {
    const Affine affine = {.x0 = bad, .y0 = -bad};
    ExpectWrites(
        source.size(), [&](auto to) { WarpNearest(source.view(), affine, {}, to); },
        [](int, int) { return Rgb{}; });
    ExpectWrites(
        source.size(),
        [&](auto to) { WarpNearest(source.view(), affine, {Border::kSymmetric}, to); },
        [&](int, int) { return source.At(0, 0); });
  }
}

TEST(WarpNearest, KeepsItsGoldenBytes) {
  const TestImage source({61, 83});
  ExpectGolden(
      source.size(), [&](auto to) { WarpNearest(source.view(), kRotation, {}, to); },
      0x07b6ee679c7a22fcU);
  ExpectGolden(
      source.size(),
      [&](auto to) { WarpNearest(source.view(), kRotation, {Border::kSymmetric}, to); },
      0xe24fd9984e5c3995U);
}

}  // namespace
}  // namespace ladle
