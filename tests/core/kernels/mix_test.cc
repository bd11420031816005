#include "core/kernels/mix.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <vector>

#include "tests/core/kernels/test_elements.h"
#include "tests/core/kernels/test_image.h"

namespace ladle {
namespace {

// Whole numbers up to 255, which every type holds exactly.
std::vector<float> Noise(int count, uint32_t seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = (random() >> 16) % 256;
  return values;
}

std::vector<float> Mixed(std::vector<float> own, const std::vector<float>& other, float keeps) {
  for (int i = 0; i < own.size(); ++i) own[i] = keeps * own[i] + (1 - keeps) * other[i];
  return own;
}

void ExpectMixes(ElementType type, int count, float a_keeps, float b_keeps) {
  const std::vector<float> a = Noise(count, 1);
  const std::vector<float> b = Noise(count, 2);
  // Guards show stray writes. Without them, AddressSanitizer shows stray reads.
  for (const int guard : {kGuardBytes, 0}) {
    ForEachTarget([&] {
      std::vector<uint8_t> first = Tensor(a, type, guard);
      std::vector<uint8_t> second = Tensor(b, type, guard);
      MixPair(type, first.data() + guard, second.data() + guard, count, a_keeps, b_keeps);
      EXPECT_EQ(first, Tensor(Mixed(a, b, a_keeps), type, guard));
      EXPECT_EQ(second, Tensor(Mixed(b, a, b_keeps), type, guard));
    });
  }
}

TEST(MixPair, MixesEachTypeFromTheOriginalValuesAtEveryLength) {
  for (const ElementType type : kElementTypes) {
    for (int count = 0; count < 70; ++count) ExpectMixes(type, count, 0.3F, 0.81F);
  }
}

TEST(MixPair, RoundsTiesToEvenAndKeepsOrSwapsAtTheExtremes) {
  for (const ElementType type : kElementTypes) {
    ExpectMixes(type, 1000, 0.5F, 0.25F);
    ExpectMixes(type, 1000, 1, 0);
  }
}

TEST(MixPair, KeepsItsGoldenBytes) {
  ForEachTarget([] {
    std::vector<uint8_t> a = Tensor(Noise(999, 1), ElementType::kFloat32, 0);
    std::vector<uint8_t> b = Tensor(Noise(999, 2), ElementType::kFloat32, 0);
    MixPair(ElementType::kFloat32, a.data(), b.data(), 999, 0.3F, 0.81F);
    EXPECT_EQ(HashBytes(a), 0x35878bc7c6b64020U);
  });
}

}  // namespace
}  // namespace ladle
