// Reads the kinds of parameter that several ops share.

#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/kernels/image.h"
#include "core/kernels/resize.h"
#include "ladle/v1/types.pb.h"

namespace ladle {

using IntList = google::protobuf::RepeatedField<int32_t>;
using DoubleList = google::protobuf::RepeatedField<double>;

// For the sizes and paddings that a config may ask for.
inline constexpr int kMaxOutputSide = 16384;
// For the ops that a policy draws for one image.
inline constexpr Range kLayerCounts = {0, 64};
// For blending factors; far beyond where every value is clamped.
inline constexpr Range kFactors = {0, 1000};

struct Interval {
  double low;
  double high;

  double Draw(Rng& rng) const { return rng.Uniform(low, high); }
};

// [side] or [height, width].
absl::StatusOr<Size> ReadSize(const IntList& size);
// [low, high] within `allowed`. `counts` says whether none and one value, for both ends, will do.
absl::StatusOr<Interval> ReadInterval(std::string_view field, const DoubleList& values,
                                      std::initializer_list<int> counts, Interval fallback,
                                      Range allowed);
// A radius around `neutral`, or [low, high].
absl::StatusOr<Interval> ReadJitter(std::string_view field, const DoubleList& values,
                                    double neutral, Range allowed);
// `count` chances that add up to 1, in proportion to `weights`. Without any they are equal.
absl::StatusOr<std::vector<double>> ReadChances(std::span<const double> weights, int count);
absl::StatusOr<Rgb> ReadFill(const IntList& fill, uint8_t fallback,
                             std::string_view field = "fill");
// By default ImageNet's mean colour, which stands in for Model Garden's zeros after normalising.
absl::StatusOr<Border> ReadNeutralBorder(const IntList& fill);
absl::StatusOr<Border> ReadBorder(v1::BorderMode mode, const IntList& fill, uint8_t fallback_fill);

Filter ToFilter(int interpolation, Filter fallback);
// One of the filters that Pillow's warps have; by default the nearest pixel.
absl::StatusOr<Filter> ReadWarpFilter(int interpolation);

}  // namespace ladle
