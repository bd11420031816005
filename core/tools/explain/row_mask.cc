#include "core/tools/explain/row_mask.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/fields/cast.h"
#include "core/targets/segmentation/segmentation_target.h"

namespace ladle {

std::optional<ShownMask> TellMask(const v1::Pipeline& spec, const Fields& fields,
                                  const ViewTree::Node& view, int slot, Size size,
                                  const PointMap& forward, v1::ViewExplanation& told) {
  const auto found = fields.find(MaskFieldOf(spec, view.field));
  if (found == fields.end() || found->second.shape.size() != (view.count > 0 ? 4 : 3)) {
    return std::nullopt;
  }
  Field field = found->second;
  const auto& padded = spec.segmentation().groundtruth_padded_size();
  if (!padded.empty()) size = {padded[0], padded[1]};
  // Under `pad_batch` a mask may have more room than it fills.
  const int64_t room = field.shape.rbegin()[1] * field.shape.back();
  const int64_t place = int64_t{slot} * std::max(view.count, 1) + view.draw;
  if (size.pixels() > room || (place + 1) * room > field.elements()) return std::nullopt;
  field.data = {field.data, field.data.get() + place * room * field.element_bytes()};
  field.shape = {size.pixels()};
  const absl::StatusOr<Field> numbers = Cast(field, v1::DATA_TYPE_INT32);
  if (!numbers.ok()) return std::nullopt;
  const std::span<int32_t> classes = numbers->As<int32_t>();
  std::map<int32_t, int64_t> pixels;
  for (const int32_t each : classes) ++pixels[each];
  told.mutable_mask_pixels()->insert(pixels.begin(), pixels.end());
  return ShownMask{{classes.begin(), classes.end()},
                   size,
                   padded.empty() ? PointMap() : Inverse(forward),
                   spec.segmentation().ignore_label()};
}

std::string DescribeMask(const v1::ViewExplanation& told, int ignore_label) {
  constexpr size_t kMaxTold = 8;
  std::vector<std::pair<int64_t, int>> classes;
  double total = 0;
  for (const auto& [number, pixels] : told.mask_pixels()) {
    classes.emplace_back(-pixels, number);
    total += pixels;
  }
  std::ranges::sort(classes);
  const bool has_more = classes.size() > kMaxTold;
  if (has_more) classes.resize(kMaxTold);
  const auto tell = [&](std::string* out, const std::pair<int64_t, int>& each) {
    const std::string name = each.second == ignore_label ? "ignored" : absl::StrCat(each.second);
    absl::StrAppendFormat(out, "%s (%.0f%%)", name, -100 * each.first / total);
  };
  return absl::StrCat("classes: ", absl::StrJoin(classes, ", ", tell), has_more ? ", ..." : "");
}

}  // namespace ladle
