#include "core/kernels/copy.h"

#include <gtest/gtest.h>

#include <limits>

#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

TEST(Copy, CopiesEachPixel) {
  ForEachSource([](const TestImage& source) {
    ExpectWrites(
        source.size(), [&](auto to) { Copy(source.view(), to); },
        [&](int y, int x) { return source.At(y, x); });
  });
}

TEST(Mirror, ExchangesLeftAndRight) {
  ForEachSource([](const TestImage& source) {
    ExpectWrites(
        source.size(), [&](auto to) { Mirror(source.view(), to); },
        [&](int y, int x) { return source.At(y, source.size().width - 1 - x); });
  });
}

TEST(Fill, SetsEachPixel) {
  for (const Size size : kTestSizes) {
    ExpectWrites(
        size, [](auto to) { Fill({1, 128, 255}, to); }, [](int, int) { return Rgb{1, 128, 255}; });
  }
}

// The source position that numpy.pad shows at `position`, or -1 for the fill.
int Padded(int64_t position, int size, Border::Mode mode) {
  if (position >= 0 && position < size) return position;
  if (mode == Border::kConstant) return -1;
  if (mode == Border::kEdge || size == 1) return position < 0 ? 0 : size - 1;
  const int repeated = mode == Border::kSymmetric ? 1 : 0;
  position %= 2 * (size - 1 + repeated);
  while (position < 0 || position >= size) {
    position = position < 0 ? -position - repeated : 2 * (size - 1) + repeated - position;
  }
  return position;
}

TEST(CopyWithBorder, PadsAsNumPyDoesAtAnyDistance) {
  constexpr int kFar = std::numeric_limits<int>::max();
  const auto windows = std::to_array<Rect>({{0, 0, {1, 1}},
                                            {-4, 3, {32, 32}},
                                            {2, -4, {5, 33}},
                                            {-9, -70, {23, 150}},
                                            {1000, -1000, {4, 19}},
                                            {kFar, -kFar - 1, {4, 19}},
                                            {-kFar, kFar, {4, 19}}});
  for (const Size size : {Size{1, 1}, Size{2, 3}, Size{7, 1}, Size{5, 17}, Size{32, 32}}) {
    const TestImage source(size, Layout::kStrided);
    for (const auto mode :
         {Border::kConstant, Border::kEdge, Border::kReflect, Border::kSymmetric}) {
      const Border border = {mode, {9, 8, 7}};
      for (const Rect& window : windows) {
        SCOPED_TRACE(testing::Message() << "mode " << mode << ", left " << window.left);
        ExpectWrites(
            window.size,
            [&](auto to) { CopyWithBorder(source.view(), window.top, window.left, border, to); },
            [&](int y, int x) {
              const int row = Padded(int64_t{window.top} + y, size.height, mode);
              const int column = Padded(int64_t{window.left} + x, size.width, mode);
              return row < 0 || column < 0 ? border.fill : source.At(row, column);
            });
      }
    }
  }
}

TEST(CopyWithBorder, KeepsItsGoldenBytes) {
  const TestImage source({21, 43});
  ExpectGolden(
      {61, 83}, [&](auto to) { CopyWithBorder(source.view(), -30, -25, {Border::kReflect}, to); },
      0x0391fbbf19c9e92dU);
}

}  // namespace
}  // namespace ladle
