#include "core/sampling/apportion.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <string>

#include "absl/numeric/int128.h"

namespace ladle {
namespace {

constexpr size_t kDecimals = 24;

// The shortest decimal that reads back as `ratio`, times 10^kDecimals.
absl::uint128 ScaledDecimal(double ratio) {
  std::array<char, 400> buffer = {};
  std::string digits(
      buffer.data(),
      std::to_chars(buffer.begin(), buffer.end(), std::abs(ratio), std::chars_format::fixed).ptr);
  const size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1).resize(point + kDecimals, '0');
  absl::uint128 scaled = 0;
  for (const char digit : digits) scaled = scaled * 10 + (digit - '0');
  return ratio > 0 ? std::max<absl::uint128>(scaled, 1) : 0;
}

}  // namespace

std::vector<int> Apportion(int total, const std::vector<double>& ratios) {
  std::vector<absl::uint128> weights(ratios.size());
  std::ranges::transform(ratios, weights.begin(), ScaledDecimal);
  const absl::uint128 sum = std::accumulate(weights.begin(), weights.end(), absl::uint128{0});

  std::vector<int> rows;
  rows.reserve(weights.size());
  for (const absl::uint128 weight : weights) rows.push_back(static_cast<int>(weight * total / sum));
  std::vector<int> by_remainder(rows.size());
  std::iota(by_remainder.begin(), by_remainder.end(), 0);
  std::ranges::stable_sort(by_remainder, std::greater(),
                           [&](int i) { return weights[i] * total % sum; });
  const int left_over = total - std::accumulate(rows.begin(), rows.end(), 0);
  for (int i = 0; i < left_over; ++i) ++rows[by_remainder[i]];
  return rows;
}

}  // namespace ladle
