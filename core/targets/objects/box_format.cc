#include "core/targets/objects/box_format.h"

namespace ladle {
namespace {

// The normalized formats follow the others, in the same order.
constexpr int kOrders = v1::BOX_FORMAT_NORMALIZED_YXYX;

Box InOwnUnits(const BoxNumbers& numbers, v1::BoxFormat format) {
  const auto [a, b, c, d] = numbers;
  switch (format % kOrders) {
    case v1::BOX_FORMAT_XYXY:
      return {b, a, d, c};
    case v1::BOX_FORMAT_XYWH:
      return {b, a, b + d, a + c};
    case v1::BOX_FORMAT_CXCYWH:
      return {b - d / 2, a - c / 2, b + d / 2, a + c / 2};
    default:
      return {a, b, c, d};
  }
}

}  // namespace

bool IsNormalized(v1::BoxFormat format) { return format >= kOrders; }

Box BoxOf(const BoxNumbers& numbers, v1::BoxFormat format, Size image) {
  const Box box = InOwnUnits(numbers, format);
  if (!IsNormalized(format)) return box;
  return {box.ymin * image.height, box.xmin * image.width, box.ymax * image.height,
          box.xmax * image.width};
}

BoxNumbers NumbersOf(Box box, v1::BoxFormat format, Size image) {
  if (IsNormalized(format)) {
    box = {box.ymin / image.height, box.xmin / image.width, box.ymax / image.height,
           box.xmax / image.width};
  }
  const auto [top, left, bottom, right] = box;
  switch (format % kOrders) {
    case v1::BOX_FORMAT_XYXY:
      return {left, top, right, bottom};
    case v1::BOX_FORMAT_XYWH:
      return {left, top, right - left, bottom - top};
    case v1::BOX_FORMAT_CXCYWH:
      return {(left + right) / 2, (top + bottom) / 2, right - left, bottom - top};
    default:
      return {top, left, bottom, right};
  }
}

}  // namespace ladle
