#include "core/tools/explain/row_objects.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/targets/objects/box_format.h"

namespace ladle {
namespace {

// One row of one view's object fields.
struct ObjectRow {
  const BatchLayout& layout;
  const Batch& batch;
  int row;
  std::string prefix;

  template <typename T>
  const T* Get(const std::string& name) const {
    const auto column =
        std::ranges::find(layout.columns, prefix + name, &BatchLayout::Column::name);
    return reinterpret_cast<const T*>(batch.memory.data() +
                                      layout.OffsetOf(column - layout.columns.begin(), row));
  }
};

// Masks count up to 1 or to 255.
template <typename T>
void ShowMask(const T* masks, int slot, Size size, ShownObject& object) {
  const std::span mask(masks + slot * size.pixels(), size.pixels());
  const float gain = 255 / std::max<float>(std::ranges::max(mask), 1);
  for (const T level : mask) object.mask.push_back(static_cast<uint8_t>(level * gain));
  object.mask_size = size;
}

std::string Caption(const v1::ExplainedObject& object) {
  std::string caption = absl::StrCat(object.class_id());
  if (!object.class_name().empty()) absl::StrAppend(&caption, " ", object.class_name());
  if (object.score() != 1) absl::StrAppendFormat(&caption, " %.2f", object.score());
  return caption;
}

}  // namespace

std::vector<ShownObject> TellObjects(const BatchMaker& maker, const Batch& batch, int row,
                                     std::span<const std::string> class_names, Size view_size,
                                     v1::ViewExplanation& view) {
  const v1::Pipeline& spec = maker.pipeline().spec();
  const v1::Detection& detection = spec.detection();
  const ObjectRow fields = {maker.layout(), batch, row,
                            spec.views().empty() ? "" : view.name() + "_"};
  PointMap to_view;
  Size whole = view_size;
  if (const auto* m = fields.Get<float>("transform"); detection.source_coordinates()) {
    to_view = {m[0], m[1], m[2], m[3], m[4], m[5]};
    const auto* stored = fields.Get<float>("image_info");
    whole = {static_cast<int>(stored[0]), static_cast<int>(stored[1])};
  }
  std::vector<ShownObject> shown;
  for (int slot = 0; slot < *fields.Get<int64_t>("num_objects"); ++slot) {
    v1::ExplainedObject& told = *view.add_objects();
    told.set_number(fields.Get<int64_t>("object_index")[slot]);
    told.set_class_id(fields.Get<int64_t>("classes")[slot]);
    if (told.number() < std::ssize(class_names)) told.set_class_name(class_names[told.number()]);
    told.set_score(fields.Get<float>("scores")[slot]);
    const float* sides = fields.Get<float>("boxes") + ptrdiff_t{4} * slot;
    const Box box = BoxOf({sides[0], sides[1], sides[2], sides[3]}, detection.box_format(), whole);
    for (const double side : {box.ymin, box.xmin, box.ymax, box.xmax}) {
      told.add_box(static_cast<float>(side));
    }

    ShownObject& object = shown.emplace_back(Mapped(box, to_view), told.class_id(), Caption(told));
    if (const int side = detection.mask_crop_size(); side > 0) {
      ShowMask(fields.Get<float>("masks"), slot, {side, side}, object);
      const PointMap to_box = {(box.xmax - box.xmin) / side, 0,       box.xmin, 0,
                               (box.ymax - box.ymin) / side, box.ymin};
      object.to_mask = Inverse(Chained(to_box, to_view));
    } else if (detection.include_mask()) {
      const std::vector<int64_t>& shape = maker.layout().Find(view.name())->field.shape;
      const int first = maker.pipeline().format().channels_first ? 2 : 1;
      Size size = {static_cast<int>(shape[first]), static_cast<int>(shape[first + 1])};
      if (spec.has_pad_batch()) size = batch.rows[row].sizes.at({view.name(), 0});
      ShowMask(fields.Get<uint8_t>("masks"), slot, size, object);
    }
  }
  return shown;
}

}  // namespace ladle
