#include "core/tools/pack/pack_objects.h"

#include <algorithm>
#include <opencv2/imgcodecs.hpp>

#include "core/base/status.h"
#include "core/data/stated_size.h"
#include "core/targets/objects/box_format.h"
#include "core/targets/objects/masks.h"
#include "core/targets/objects/read_objects.h"
#include "core/tools/pack/pack_input.h"

namespace ladle {
namespace {

constexpr std::string_view kSourceIdKey = "image/source_id";
constexpr auto kSideKeys =
    std::to_array<std::string_view>({"image/object/bbox/ymin", "image/object/bbox/xmin",
                                     "image/object/bbox/ymax", "image/object/bbox/xmax"});

// A pipeline that takes every object as it is.
const v1::Pipeline& TakingAll() {
  static const v1::Pipeline pipeline = [] {
    v1::Pipeline all;
    all.add_sources();
    all.mutable_detection()->set_max_num_instances(kMaxObjects);
    return all;
  }();
  return pipeline;
}

absl::Status AddField(const Record& record, std::string_view key, PlainRecord& to) {
  to.AddField(key);
  if (const Record::Kind kind = record.KindOf(key); kind == Record::Kind::kBytes) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> values, record.Strings(key));
    for (const std::string_view value : values) to.AddBytes(key, value);
  } else if (kind == Record::Kind::kIntegers) {
    LADLE_ASSIGN_OR_RETURN(const Record::Integers values, record.Int64s(key));
    for (const int64_t value : values) to.AddInteger(key, value);
  } else if (kind == Record::Kind::kFloats) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<double> values, record.Doubles(key));
    for (const double value : values) to.AddFloat(key, value);
  }
  return absl::OkStatus();
}

absl::Status AddMasks(const ObjectLayout& layout, const Record& record, Size image,
                      PlainRecord& to) {
  const std::string_view key = layout.KeysOf(record).masks;
  if (record.KindOf(key) == Record::Kind::kNothing) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> masks, record.Strings(key));
  LADLE_ASSIGN_OR_RETURN(const DrawnImage drawn, DrawnImageOf(layout, record, image));
  const TracedGrid grid = TracedGrid::OfPixels(image, drawn.MovesBefore({}), drawn.size);
  const std::optional<double> threshold = MaskThreshold(layout.dataset().spec.decoder());
  thread_local MaskReader reader;
  cv::Mat levels(image.height, image.width, CV_8UC1);
  for (size_t i = 0; i < masks.size(); ++i) {
    std::vector<uint8_t> png;
    // Among objects with polygons, some may have only a box.
    if (!masks[i].empty()) {
      LADLE_RETURN_IF_ERROR(
          At(absl::StrCat("mask ", i), reader.Open(masks[i], drawn.size, threshold)));
      reader.SampleNearest(grid, levels.data);
      cv::imencode(".png", levels, png);
    }
    to.AddBytes(kModelGardenKeys.masks, to.Keep(std::string(png.begin(), png.end())));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ConvertObjects(const ObjectLayout& layout, const Record& record,
                            PlainRecord& converted) {
  thread_local Decoder decoder;
  const Dataset& dataset = layout.dataset();
  const Schema& schema = dataset.schema;
  LADLE_ASSIGN_OR_RETURN(const Size image, OpenAsStated(record, schema.image_key, dataset.spec,
                                                        schema.image_settings, decoder));
  LADLE_ASSIGN_OR_RETURN(const std::vector<StoredObject> objects,
                         ReadObjects(TakingAll(), 0, layout, record, image));
  LADLE_ASSIGN_OR_RETURN(const std::string id, ReadSourceId(layout, record));
  converted.Clear();
  const ObjectKeys& own = layout.KeysOf(record);
  const std::array replaced = {
      own.boxes, own.classes,  own.class_names,      own.areas,          own.crowds, own.scores,
      own.masks, kSourceIdKey, packed_keys::kHeight, packed_keys::kWidth};
  for (const std::string_view key : record.Keys()) {
    if (std::ranges::count(replaced, key) > 0 || std::ranges::count(kSideKeys, key) > 0) continue;
    LADLE_RETURN_IF_ERROR(AddField(record, key, converted));
  }
  converted.AddBytes(kSourceIdKey, converted.Keep(id));
  converted.AddInteger(packed_keys::kHeight, image.height);
  converted.AddInteger(packed_keys::kWidth, image.width);

  const ObjectKeys& keys = kModelGardenKeys;
  for (const std::string_view key : kSideKeys) converted.AddField(key);
  converted.AddField(keys.classes);
  const bool has_names = record.KindOf(own.class_names) == Record::Kind::kBytes;
  const bool has_scores = record.KindOf(own.scores) != Record::Kind::kNothing ||
                          !dataset.spec.decoder().score_field_key().empty();
  for (const StoredObject& object : objects) {
    const BoxNumbers sides = NumbersOf(object.box, v1::BOX_FORMAT_NORMALIZED_YXYX, image);
    for (size_t i = 0; i < sides.size(); ++i) converted.AddFloat(kSideKeys[i], sides[i]);
    converted.AddInteger(keys.classes, object.class_id);
    converted.AddFloat(keys.areas, object.area);
    converted.AddInteger(keys.crowds, object.is_crowd ? 1 : 0);
    if (has_names) converted.AddBytes(keys.class_names, object.class_name);
    if (has_scores) converted.AddFloat(keys.scores, object.score);
  }
  return AddMasks(layout, record, image, converted);
}

}  // namespace ladle
