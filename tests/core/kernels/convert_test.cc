#include "core/kernels/convert.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "tests/core/kernels/test_elements.h"
#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

constexpr ScaleOffset kImageNet = {{0.017124753F, 0.017507004F, 0.017429193F},
                                   {-2.117904F, -2.0357144F, -1.8044444F}};

std::vector<uint8_t> Expected(const TestImage& source, const TensorFormat& format) {
  const Size size = source.size();
  const int channels = format.channels == ChannelOrder::kGray ? 1 : kChannels;
  const ScaleOffset scale_offset =
      format.type == ElementType::kUint8 ? ScaleOffset() : format.scale_offset;
  std::vector<float> values(size.pixels() * channels);
  for (int i = 0; i < size.pixels(); ++i) {
    Rgb pixel = source.At(i / size.width, i % size.width);
    if (format.channels == ChannelOrder::kBgr) std::swap(pixel[0], pixel[2]);
    if (format.channels == ChannelOrder::kGray) pixel[0] = PillowLuma(pixel);
    for (int c = 0; c < channels; ++c) {
      values[format.channels_first ? c * size.pixels() + i : i * channels + c] =
          pixel[c] * scale_offset.scale[c] + scale_offset.offset[c];
    }
  }
  return Tensor(values, format.type);
}

std::vector<uint8_t> Converted(const TestImage& source, const TensorFormat& format) {
  std::vector<uint8_t> tensor = Spoiled(Expected(source, format));
  ConvertToTensor(source.view(), format, &tensor[kGuardBytes]);
  return tensor;
}

void ExpectConverts(const TestImage& source, const ScaleOffset& scale_offset,
                    ChannelOrder channels = ChannelOrder::kRgb) {
  for (const ElementType type : kElementTypes) {
    for (const bool channels_first : {false, true}) {
      const TensorFormat format = {type, channels_first, scale_offset, channels};
      const std::vector<uint8_t> expected = Expected(source, format);
      ForEachTarget([&] {
        EXPECT_EQ(Converted(source, format), expected)
            << "type " << static_cast<int>(type) << ", scale " << scale_offset.scale[0];
      });
    }
  }
}

TEST(ConvertToTensor, WritesEachTypeLayoutAndChannelOrder) {
  ForEachSource([](const TestImage& source) {
    for (const auto channels : {ChannelOrder::kRgb, ChannelOrder::kBgr, ChannelOrder::kGray}) {
      ExpectConverts(source, kImageNet, channels);
    }
  });
}

TEST(ConvertToTensor, RoundsTiesSubnormalsAndOverflowAtEveryMagnitude) {
  TestImage ramp({1, 256});
  ramp.SetEach([](int, int x) {
    const auto value = static_cast<uint8_t>(x);
    return Rgb{value, value, value};
  });
  for (int exponent = -149; exponent <= 127; ++exponent) {
    const auto power = [&](int shift) { return std::ldexp(1.0F, exponent + shift); };
    // Steps through the ties of both types up to the next power of two, then by single float32
    // steps across a tie of each type.
    ExpectConverts(ramp, {{power(-12), -power(-9), power(0) / 3},
                          {power(0) * (2 - 0x1P-4F), -power(0) * 1.5F, 0}});
    ExpectConverts(
        ramp, {{power(-23), power(-23), -power(-2)},
               {power(0) + power(-11) - power(-16), power(0) + power(-8) - power(-16), -0.0F}});
    ExpectConverts(ramp, {{power(-23), power(-23), power(-23)},
                          {power(0), power(0) * 1.5F - power(-16), power(0) * 1.25F - power(-16)}});
  }
}

TEST(ConvertToTensor, KeepsItsGoldenBytes) {
  const TestImage source({61, 83});
  ForEachTarget([&] {
    EXPECT_EQ(HashBytes(Converted(source, {ElementType::kFloat32, false, kImageNet})),
              0x93b9403ef6f137d3U);
    EXPECT_EQ(HashBytes(Converted(source, {ElementType::kFloat16, true, kImageNet})),
              0xef41e7afdb2e263cU);
    EXPECT_EQ(HashBytes(Converted(source, {ElementType::kBfloat16, false, kImageNet})),
              0x465810bb8ebf0950U);
    EXPECT_EQ(
        HashBytes(Converted(source, {ElementType::kFloat64, false, kImageNet, ChannelOrder::kBgr})),
        0xfcb270e9cd7c10a3U);
    EXPECT_EQ(
        HashBytes(Converted(source, {ElementType::kFloat32, true, kImageNet, ChannelOrder::kGray})),
        0x7a405007b50412faU);
  });
}

std::vector<float> Ramp(int count, float step) {
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) values[i] = (i - 20) * step;
  return values;
}

TEST(ConvertFloats, RoundsToEachFloatingTypeAtEveryLength) {
  for (int count = 0; count < 50; ++count) {
    const std::vector<float> values = Ramp(count, 0.37F);
    for (const ElementType type : kElementTypes) {
      if (type == ElementType::kUint8) continue;
      const std::vector<uint8_t> expected = Tensor(values, type);
      ForEachTarget([&] {
        std::vector<uint8_t> tensor = Spoiled(expected);
        ConvertFloats(values, type, &tensor[kGuardBytes]);
        EXPECT_EQ(tensor, expected);
      });
    }
  }
}

TEST(AddFloats, AddsAtEveryLengthAndLeavesTheRest) {
  for (int count = 0; count < 50; ++count) {
    const std::vector<float> addends = Ramp(count, 0.37F);
    std::vector<float> expected = Ramp(70, 1.1F);
    for (int i = 0; i < count; ++i) expected[i + 1] += addends[i];
    ForEachTarget([&] {
      std::vector<float> values = Ramp(70, 1.1F);
      AddFloats(addends, &values[1]);
      EXPECT_EQ(values, expected);
    });
  }
}

}  // namespace
}  // namespace ladle
