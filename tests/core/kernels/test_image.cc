#include "tests/core/kernels/test_image.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cstdlib>
#include <random>

namespace ladle {
namespace {

testing::AssertionResult Matches(const TestImage& actual, const TestImage& expected,
                                 int tolerance) {
  TestImage forgiven = actual;
  forgiven.SetEach([&](int y, int x) {
    Rgb pixel = actual.At(y, x);
    const Rgb wanted = expected.At(y, x);
    for (int c = 0; c < kChannels; ++c) {
      if (std::abs(pixel[c] - wanted[c]) <= tolerance) pixel[c] = wanted[c];
    }
    return pixel;
  });
  const auto bytes = forgiven.bytes_with_guards();
  const auto [got, wanted] = std::ranges::mismatch(bytes, expected.bytes_with_guards());
  if (got == bytes.end()) return testing::AssertionSuccess();
  const ImageView view = forgiven.view();
  const ptrdiff_t offset = &*got - view.data;
  return testing::AssertionFailure()
         << "row " << offset / view.stride << ", byte " << offset % view.stride << " of "
         << view.size.height << "x" << view.size.width << " is " << int{*got} << ", not "
         << int{*wanted};
}

}  // namespace

TestImage::TestImage(Size size, Layout layout, uint32_t seed)
    : size_(size),
      stride_(size.width * kChannels + (layout == Layout::kStrided ? 13 : 0)),
      bytes_(kLeadingBytes + (size.height - 1) * stride_ + size.width * kChannels +
             kReadSlackBytes) {
  std::minstd_rand random(seed);
  for (uint8_t& byte : bytes_) byte = random() >> 16;
}

Rgb TestImage::At(int y, int x) const {
  const uint8_t* pixel = view().Pixel(y, x);
  return {pixel[0], pixel[1], pixel[2]};
}

void TestImage::SetEach(const std::function<Rgb(int, int)>& pixel) {
  for (int y = 0; y < size_.height; ++y) {
    for (int x = 0; x < size_.width; ++x) std::ranges::copy(pixel(y, x), view().Pixel(y, x));
  }
}

TestImage FullContrast(Size size) {
  TestImage image(size);
  image.SetEach([&](int y, int x) {
    Rgb pixel = image.At(y, x);
    for (uint8_t& value : pixel) value = value < 128 ? 0 : 255;
    return pixel;
  });
  return image;
}

uint64_t HashBytes(std::span<const uint8_t> bytes) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a.
  for (const uint8_t byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

void ForEachTarget(const std::function<void()>& check) {
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (const int64_t target : targets) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

void ForEachSource(const std::function<void(const TestImage&)>& check) {
  for (const Size size : kTestSizes) {
    for (const Layout layout : {Layout::kPacked, Layout::kStrided}) check(TestImage(size, layout));
  }
}

void ExpectTurns(const TestImage& before, const std::function<void(MutableImageView)>& kernel,
                 const std::function<Rgb(int, int)>& reference, int tolerance) {
  TestImage expected = before;
  expected.SetEach(reference);
  ForEachTarget([&] {
    TestImage actual = before;
    kernel(actual.view());
    ASSERT_TRUE(Matches(actual, expected, tolerance));
    expected = actual;
    tolerance = 0;
  });
}

void ExpectWrites(Size size, const std::function<void(MutableImageView)>& kernel,
                  const std::function<Rgb(int, int)>& reference, int tolerance) {
  for (const Layout layout : {Layout::kPacked, Layout::kStrided}) {
    ExpectTurns(TestImage(size, layout, /*seed=*/2), kernel, reference, tolerance);
  }
}

void ExpectGolden(Size size, const std::function<void(MutableImageView)>& kernel, uint64_t hash) {
  ForEachTarget([&] {
    TestImage destination(size);
    kernel(destination.view());
    EXPECT_EQ(HashBytes(destination.bytes_with_guards()), hash);
  });
}

}  // namespace ladle
