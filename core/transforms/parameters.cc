#include "core/transforms/parameters.h"

#include "core/base/status.h"

namespace ladle {

absl::StatusOr<Size> ReadSize(const IntList& size) {
  LADLE_RETURN_IF_ERROR(CheckList("size", size, {1, 2}, {1, kMaxOutputSide}));
  return Size{size[0], size[size.size() - 1]};
}

absl::StatusOr<Interval> ReadInterval(std::string_view field, const DoubleList& values,
                                      Interval fallback, Range allowed) {
  if (values.empty()) return fallback;
  LADLE_RETURN_IF_ERROR(CheckList(field, values, {2}, allowed));
  if (values[0] > values[1]) {
    return Invalid(field, " is [", values[0], ", ", values[1], "]; the lesser value comes first");
  }
  return Interval{values[0], values[1]};
}

absl::StatusOr<Rgb> ReadFill(const IntList& fill, uint8_t fallback) {
  LADLE_RETURN_IF_ERROR(CheckList("fill", fill, {0, 1, kChannels}, {0, 255}));
  Rgb colour;
  for (int c = 0; c < kChannels; ++c) colour[c] = fill.empty() ? fallback : fill[c % fill.size()];
  return colour;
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

std::string ToText(Size size) { return absl::StrCat(size.height, "x", size.width); }

}  // namespace ladle
