// Reads the kinds of parameter that several ops share.

#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/config/checks.h"
#include "core/kernels/image.h"
#include "ladle/v1/transforms.pb.h"

namespace ladle {

using IntList = google::protobuf::RepeatedField<int32_t>;
using DoubleList = google::protobuf::RepeatedField<double>;

// For the sizes and paddings that a config may ask for.
inline constexpr int kMaxOutputSide = 16384;

struct Interval {
  double low;
  double high;
};

// [side] or [height, width].
absl::StatusOr<Size> ReadSize(const IntList& size);
// [low, high], both within `allowed`.
absl::StatusOr<Interval> ReadInterval(std::string_view field, const DoubleList& values,
                                      Interval fallback, Range allowed);
absl::StatusOr<Rgb> ReadFill(const IntList& fill, uint8_t fallback);
absl::StatusOr<Border> ReadBorder(v1::BorderMode mode, const IntList& fill, uint8_t fallback_fill);

// "224x224", height first.
std::string ToText(Size size);

}  // namespace ladle
