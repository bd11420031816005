#include "core/kernels/convert.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

constexpr ScaleOffset kImageNet = {{0.017124753F, 0.017507004F, 0.017429193F},
                                   {-2.117904F, -2.0357144F, -1.8044444F}};
constexpr int kGuardBytes = 64;
constexpr uint8_t kGuard = 0xA5;

// The nearest 16-bit float with this many fraction bits, ties to even.
uint16_t RoundTo16Bits(float value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value)) return sign | infinity;
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const int steps = std::lrint(std::ldexp(std::abs(double{value}), fraction_bits - exponent));
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + steps, infinity);
}

int ElementBytes(ElementType type) {
  if (type == ElementType::kUint8) return 1;
  return type == ElementType::kFloat32 ? 4 : 2;
}

uint32_t ElementBits(uint8_t value, int channel, const TensorFormat& format) {
  if (format.type == ElementType::kUint8) return value;
  const float scaled =
      value * format.scale_offset.scale[channel] + format.scale_offset.offset[channel];
  if (format.type == ElementType::kFloat32) return std::bit_cast<uint32_t>(scaled);
  return RoundTo16Bits(scaled, format.type == ElementType::kFloat16 ? 10 : 7);
}

std::vector<uint8_t> GuardedTensor(Size size, ElementType type) {
  std::vector<uint8_t> tensor(size.pixels() * kChannels * ElementBytes(type) + 2 * kGuardBytes,
                              kGuard);
  return tensor;
}

std::vector<uint8_t> Converted(const TestImage& source, const TensorFormat& format) {
  std::vector<uint8_t> tensor = GuardedTensor(source.size(), format.type);
  ConvertToTensor(source.view(), format, &tensor[kGuardBytes]);
  return tensor;
}

void ExpectConverts(const TestImage& source, const ScaleOffset& scale_offset) {
  const Size size = source.size();
  for (const auto type : {ElementType::kUint8, ElementType::kFloat32, ElementType::kFloat16,
                          ElementType::kBfloat16}) {
    for (const bool channels_first : {false, true}) {
      const TensorFormat format = {type, channels_first, scale_offset};
      std::vector<uint8_t> expected = GuardedTensor(size, type);
      for (int i = 0; i < size.pixels(); ++i) {
        for (int c = 0; c < kChannels; ++c) {
          const uint32_t bits =
              ElementBits(source.At(i / size.width, i % size.width)[c], c, format);
          const int64_t element = channels_first ? c * size.pixels() + i : i * kChannels + c;
          std::memcpy(&expected[kGuardBytes + element * ElementBytes(type)], &bits,
                      ElementBytes(type));
        }
      }
      ForEachTarget([&] {
        EXPECT_EQ(Converted(source, format), expected)
            << "type " << static_cast<int>(type) << ", scale " << scale_offset.scale[0];
      });
    }
  }
}

TEST(ConvertToTensor, WritesEachTypeAndLayout) {
  ForEachSource([](const TestImage& source) { ExpectConverts(source, kImageNet); });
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
  });
}

}  // namespace
}  // namespace ladle
