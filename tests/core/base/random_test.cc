#include "core/base/random.h"

#include <gtest/gtest.h>

#include <numbers>
#include <set>

namespace ladle {
namespace {

TEST(PortableMath, AgreesWithTheCLibrary) {
  Rng rng(1);
  for (int i = 0; i < 10'000; ++i) {
    const double x = rng.Uniform(-30, 30);
    EXPECT_NEAR(portable::Exp(x) / std::exp(x), 1, 1e-14);
    EXPECT_NEAR(portable::Log(std::exp(x)), x, 1e-14);
    EXPECT_NEAR(portable::SinDegrees(x * 20), std::sin(x * std::numbers::pi / 9), 1e-14);
    EXPECT_NEAR(portable::CosDegrees(x * 20), std::cos(x * std::numbers::pi / 9), 1e-14);
  }
  EXPECT_EQ(portable::CosDegrees(0), 1);
  EXPECT_EQ(portable::CosDegrees(90), 0);
}

TEST(Rng, ForksDifferByEveryKeyAndByTheirOrder) {
  std::set<uint64_t> seen;
  for (int seed = 0; seed < 20; ++seed) {
    for (int a = 0; a < 20; ++a) {
      for (int b = 0; b < 20; ++b) seen.insert(Rng(seed).Fork(a).Fork(b).Bits());
    }
  }
  EXPECT_EQ(seen.size(), 20 * 20 * 20);
}

TEST(Rng, NormalHasMeanZeroAndDeviationOne) {
  Rng rng(1);
  constexpr int kDraws = 100'000;
  double sum = 0, squares = 0, beyond_two = 0;
  for (int i = 0; i < kDraws; ++i) {
    const double x = rng.Normal();
    sum += x;
    squares += x * x;
    beyond_two += std::abs(x) > 2 ? 1 : 0;
  }
  EXPECT_NEAR(sum / kDraws, 0, 0.015);
  EXPECT_NEAR(squares / kDraws, 1, 0.02);
  EXPECT_NEAR(beyond_two / kDraws, 0.0455, 0.003);
}

}  // namespace
}  // namespace ladle
