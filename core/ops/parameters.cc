#include "core/ops/parameters.h"

#include <algorithm>
#include <numeric>

namespace ladle {

absl::StatusOr<Size> ReadSize(const IntList& size) {
  LADLE_RETURN_IF_ERROR(CheckList("size", size, {1, 2}, {1, kMaxOutputSide}));
  return Size{size[0], size[size.size() - 1]};
}

absl::StatusOr<Interval> ReadInterval(std::string_view field, const DoubleList& values,
                                      std::initializer_list<int> counts, Interval fallback,
                                      Range allowed) {
  LADLE_RETURN_IF_ERROR(CheckList(field, values, counts, allowed));
  if (values.empty()) return fallback;
  const Interval interval = {values[0], values[values.size() - 1]};
  if (interval.low <= interval.high) return interval;
  return Invalid(field, " is [", values[0], ", ", values[1], "]; the lesser value comes first");
}

absl::StatusOr<Interval> ReadJitter(std::string_view field, const DoubleList& values,
                                    double neutral, Range allowed) {
  if (values.size() != 1) return ReadInterval(field, values, {1, 2}, {}, allowed);
  LADLE_RETURN_IF_ERROR(CheckRange(field, values[0], {0, allowed.high - neutral}));
  return Interval{std::max(allowed.low, neutral - values[0]), neutral + values[0]};
}

absl::StatusOr<std::vector<double>> ReadChances(std::span<const double> weights, int count) {
  if (weights.empty()) return std::vector<double>(count, 1.0 / count);
  LADLE_RETURN_IF_ERROR(CheckList("weights", weights, {count}, {0, 1e12}));
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (sum == 0) return Invalid("weights are all 0; at least one must be more");
  std::vector<double> chances(weights.begin(), weights.end());
  for (double& chance : chances) chance /= sum;
  return chances;
}

absl::StatusOr<Rgb> ReadFill(const IntList& fill, uint8_t fallback, std::string_view field) {
  LADLE_RETURN_IF_ERROR(CheckList(field, fill, {0, 1, kChannels}, {0, 255}));
  Rgb colour;
  for (int c = 0; c < kChannels; ++c) colour[c] = fill.empty() ? fallback : fill[c % fill.size()];
  return colour;
}

absl::StatusOr<Border> ReadNeutralBorder(const IntList& fill) {
  if (fill.empty()) return Border{.fill = {124, 116, 104}};
  return ReadBorder(v1::BORDER_MODE_CONSTANT, fill, 0);
}

absl::StatusOr<Border> ReadBorder(v1::BorderMode mode, const IntList& fill, uint8_t fallback_fill) {
  LADLE_ASSIGN_OR_RETURN(const Rgb colour, ReadFill(fill, fallback_fill));
  switch (mode) {
    case v1::BORDER_MODE_EDGE:
      return Border{Border::kEdge, colour};
    case v1::BORDER_MODE_REFLECT:
      return Border{Border::kReflect, colour};
    case v1::BORDER_MODE_SYMMETRIC:
      return Border{Border::kSymmetric, colour};
    default:
      return Border{Border::kConstant, colour};
  }
}

Filter ToFilter(int interpolation, Filter fallback) {
  switch (interpolation) {
    case v1::INTERPOLATION_NEAREST:
      return Filter::kNearest;
    case v1::INTERPOLATION_LINEAR:
      return Filter::kLinear;
    case v1::INTERPOLATION_CUBIC:
      return Filter::kCubic;
    case v1::INTERPOLATION_LANCZOS:
      return Filter::kLanczos;
    default:
      return fallback;
  }
}

absl::StatusOr<Filter> ReadWarpFilter(int interpolation) {
  const Filter filter = ToFilter(interpolation, Filter::kNearest);
  if (filter == Filter::kLanczos) return Invalid("interpolation must be nearest, linear or cubic");
  return filter;
}

}  // namespace ladle
