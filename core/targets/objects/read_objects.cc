#include "core/targets/objects/read_objects.h"

#include <algorithm>
#include <array>

#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/stated_size.h"
#include "core/labels/stored_class.h"
#include "core/targets/objects/box_format.h"
#include "core/targets/objects/farm_hash.h"

namespace ladle {
namespace {

constexpr std::string_view kSourceIdKey = "image/source_id";
constexpr std::string_view kTfdsIdKey = "image/id";
constexpr std::string_view kHubIdKey = "image_id";

// A feature that is absent, or has no list, holds no values.
template <typename List>
absl::StatusOr<List> Values(const Record& record, std::string_view key,
                            absl::StatusOr<List> (Record::*read)(std::string_view) const) {
  if (record.KindOf(key) == Record::Kind::kNothing) return List();
  return (record.*read)(key);
}

enum class Need { kRequired, kOptional };

// Reads the lists that have one value for each of `count` objects.
struct Lists {
  const Record& record;
  const ObjectKeys& keys;
  size_t count;

  template <typename List>
  absl::StatusOr<List> Read(std::string_view key,
                            absl::StatusOr<List> (Record::*read)(std::string_view) const, Need need,
                            std::string_view remedy = "") const {
    LADLE_ASSIGN_OR_RETURN(List values, Values(record, key, read));
    if (values.size() == count || (values.empty() && need == Need::kOptional)) return values;
    return BadRecord(absl::StrCat("feature ", Quoted(key), " holds ", values.size(), " values for ",
                                  count, " boxes", values.empty() ? remedy : ""));
  }
};

// The sides are shares of the image.
absl::Status CheckShares(size_t number, const Box& box) {
  const auto bad = [&](std::string_view cause) {
    return BadRecord(absl::StrCat("box ", number, " has ymin ", box.ymin, ", xmin ", box.xmin,
                                  ", ymax ", box.ymax, ", xmax ", box.xmax, "; ", cause));
  };
  // Some datasets let the boxes of partly visible objects reach outside.
  for (const double value : {box.ymin, box.xmin, box.ymax, box.xmax}) {
    if (!(value >= -1 && value <= 2)) return bad("these must be shares of the image, from 0 to 1");
  }
  if (box.ymin > box.ymax || box.xmin > box.xmax) return bad("a minimum is above its maximum");
  return absl::OkStatus();
}

// The size that areas refer to.
absl::StatusOr<std::array<float, 2>> SizeOfAreas(const Record& record, Size image) {
  LADLE_ASSIGN_OR_RETURN(const auto height, Values(record, "image/height", &Record::Int64s));
  LADLE_ASSIGN_OR_RETURN(const auto width, Values(record, "image/width", &Record::Int64s));
  const bool stated = height.size() == 1 && width.size() == 1 && height[0] > 0 && width[0] > 0;
  return std::array{static_cast<float>(stated ? height[0] : image.height),
                    static_cast<float>(stated ? width[0] : image.width)};
}

absl::Status CheckBoxCount(size_t count) {
  if (count <= kMaxObjects) return absl::OkStatus();
  return BadRecord(absl::StrCat("there are ", count, " boxes; the limit is ", kMaxObjects));
}

absl::StatusOr<std::vector<BoxNumbers>> ReadModelGardenSides(const Record& record) {
  LADLE_ASSIGN_OR_RETURN(const auto ymin, Values(record, kModelGardenKeys.boxes, &Record::Floats));
  LADLE_RETURN_IF_ERROR(CheckBoxCount(ymin.size()));
  const auto read = [lists = Lists{record, kModelGardenKeys, ymin.size()}](std::string_view key) {
    return lists.Read(key, &Record::Floats, Need::kRequired);
  };
  LADLE_ASSIGN_OR_RETURN(const auto xmin, read("image/object/bbox/xmin"));
  LADLE_ASSIGN_OR_RETURN(const auto ymax, read("image/object/bbox/ymax"));
  LADLE_ASSIGN_OR_RETURN(const auto xmax, read("image/object/bbox/xmax"));
  std::vector<BoxNumbers> boxes(ymin.size());
  for (size_t i = 0; i < boxes.size(); ++i) boxes[i] = {ymin[i], xmin[i], ymax[i], xmax[i]};
  return boxes;
}

// None if the field is absent.
absl::StatusOr<std::vector<double>> NumbersIn(const Record& record, std::string_view key) {
  if (record.KindOf(key) == Record::Kind::kNothing) return std::vector<double>();
  return NumbersOf(record, key);
}

absl::StatusOr<std::vector<BoxNumbers>> ReadFourForEachBox(const Record& record,
                                                           std::string_view key) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<double> values, NumbersIn(record, key));
  if (values.size() % 4 != 0) {
    return BadRecord(absl::StrCat("feature ", Quoted(key), " holds ", values.size(),
                                  " values, not four for each box"));
  }
  LADLE_RETURN_IF_ERROR(CheckBoxCount(values.size() / 4));
  std::vector<BoxNumbers> boxes(values.size() / 4);
  for (size_t i = 0; i < values.size(); ++i) boxes[i / 4][i % 4] = values[i];
  return boxes;
}

// TFDS keeps COCO's areas as integers.
absl::StatusOr<std::vector<float>> ReadAreas(const Lists& lists) {
  if (lists.record.KindOf(lists.keys.areas) != Record::Kind::kIntegers) {
    return lists.Read(lists.keys.areas, &Record::Floats, Need::kOptional);
  }
  LADLE_ASSIGN_OR_RETURN(const Record::Integers areas,
                         lists.Read(lists.keys.areas, &Record::Int64s, Need::kOptional));
  return std::vector<float>(areas.begin(), areas.end());
}

absl::StatusOr<int> ClassOfObject(int64_t stored, int64_t offset, int num_classes) {
  return ClassOf(stored, offset, num_classes, "class",
                 "check num_classes, which counts a background class 0 too, and label_offset (-1 "
                 "to count from 0 instead)");
}

absl::Status ReadClasses(const Lists& lists, const std::optional<LabelMap>& map, int64_t offset,
                         int num_classes, std::vector<StoredObject>& objects) {
  const auto names = lists.Read(lists.keys.class_names, &Record::Strings, Need::kRequired,
                                "; without decoder.label_map, classes are read as numbers");
  for (size_t i = 0; names.ok() && i < objects.size(); ++i) objects[i].class_name = (*names)[i];
  if (!map) {
    LADLE_ASSIGN_OR_RETURN(const auto ids,
                           lists.Read(lists.keys.classes, &Record::Int64s, Need::kRequired,
                                      "; set decoder.label_map if classes are stored as names"));
    for (size_t i = 0; i < objects.size(); ++i) {
      LADLE_ASSIGN_OR_RETURN(objects[i].class_id, ClassOfObject(ids[i], offset, num_classes));
    }
    return absl::OkStatus();
  }
  LADLE_RETURN_IF_ERROR(names.status());
  for (StoredObject& object : objects) {
    const auto found = map->find(object.class_name);
    if (found == map->end()) {
      // As with a class out of range, the record is not to blame, so it is never skipped.
      return absl::DataLossError(
          absl::StrCat("decoder.label_map: ", UnknownName("class", object.class_name, KeysOf(*map)),
                       " (add it to the map, with id -1 if its objects are to have no class)"));
    }
    if (found->second == kNoClass) continue;
    LADLE_ASSIGN_OR_RETURN(object.class_id, ClassOfObject(found->second, offset, num_classes));
  }
  return absl::OkStatus();
}

absl::Status ReadScores(const Lists& lists, const v1::ObjectDecoder& decoder,
                        const v1::Source& source, std::vector<StoredObject>& objects) {
  const std::string_view key =
      decoder.score_field_key().empty() ? lists.keys.scores : decoder.score_field_key();
  LADLE_ASSIGN_OR_RETURN(const auto scores, lists.Read(key, &Record::Floats, Need::kOptional));
  if (scores.size() < objects.size() && source.has_min_score()) {
    return absl::DataLossError(absl::StrCat("min_score needs the scores in ", Quoted(key), "; ",
                                            lists.record.DescribeKeys(),
                                            "; set decoder.score_field_key to one of them"));
  }
  for (size_t i = 0; i < scores.size(); ++i) {
    objects[i].score = scores[i];
    if (!source.has_min_score()) continue;
    if (!(scores[i] >= 0 && scores[i] <= 1)) {
      return absl::DataLossError(
          absl::StrCat("box ", i, " has score ", scores[i], "; min_score needs them from 0 to 1"));
    }
    // In float32, so that a stored 0.7 passes 0.7.
    if (scores[i] < static_cast<float>(source.min_score())) objects[i].is_wanted = false;
  }
  return absl::OkStatus();
}

}  // namespace

std::string FaultOfBox(const Box& box, Size image) {
  const auto bad = [&](std::string_view cause) {
    return absl::StrCat("goes from x ", box.xmin, " to ", box.xmax, " and from y ", box.ymin,
                        " to ", box.ymax, ", ", cause);
  };
  for (const double share : NumbersOf(box, v1::BOX_FORMAT_NORMALIZED_YXYX, image)) {
    if (!(share >= -1 && share <= 2)) return bad("far outside the image of " + ToText(image));
  }
  return box.ymin > box.ymax || box.xmin > box.xmax ? bad("which is inside out") : "";
}

absl::Status CheckRowHasRoom(const v1::Detection& detection,
                             const std::vector<StoredObject>& objects, std::string_view hint) {
  if (detection.has_max_num_instances()) return absl::OkStatus();
  const int64_t wanted = std::ranges::count_if(objects, &StoredObject::is_wanted);
  const int slots = ObjectSlots(detection);
  if (wanted <= slots) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("it has ", wanted, " objects, but a row holds ", slots,
                                          "; set detection.max_num_instances to at least ", wanted,
                                          " (", hint, "), or to ", slots, " to drop the rest"));
}

absl::StatusOr<std::vector<StoredObject>> ReadBoxes(const ObjectLayout& layout,
                                                    const Record& record, const DrawnImage& drawn) {
  const ObjectKeys& keys = layout.KeysOf(record);
  const bool has_sides = &keys == &kModelGardenKeys;
  const v1::BoxFormat format = layout.box_format().value_or(v1::BOX_FORMAT_NORMALIZED_YXYX);
  LADLE_ASSIGN_OR_RETURN(
      const std::vector<BoxNumbers> boxes,
      has_sides ? ReadModelGardenSides(record) : ReadFourForEachBox(record, keys.boxes));
  const Lists lists = {record, keys, boxes.size()};
  LADLE_ASSIGN_OR_RETURN(const std::vector<float> areas, ReadAreas(lists));
  LADLE_ASSIGN_OR_RETURN(const auto crowds,
                         lists.Read(keys.crowds, &Record::Int64s, Need::kOptional));
  LADLE_ASSIGN_OR_RETURN(const auto stated, SizeOfAreas(record, drawn.size));
  std::vector<StoredObject> objects;
  objects.reserve(boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Box box = BoxOf(boxes[i], format, drawn.size);
    auto covered = static_cast<float>((box.xmax - box.xmin) * (box.ymax - box.ymin));
    if (IsNormalized(format)) {
      const Box shares = BoxOf(boxes[i], format, {1, 1});
      LADLE_RETURN_IF_ERROR(CheckShares(i, shares));
      // In float32, as Model Garden computes it.
      const auto length = [](float low, float high) { return high - low; };
      covered = length(shares.xmin, shares.xmax) * length(shares.ymin, shares.ymax) * stated[0] *
                stated[1];
    } else if (const std::string fault = FaultOfBox(box, drawn.size); !fault.empty()) {
      return BadRecord(absl::StrCat("box ", i, " ", fault));
    }
    objects.push_back({.box = drawn.turn ? Mapped(box, *drawn.turn) : box,
                       .class_id = kNoClass,
                       .area = areas.empty() ? covered : areas[i],
                       .is_crowd = !crowds.empty() && crowds[i] != 0});
  }
  return objects;
}

absl::Status CheckOtherLists(const ObjectLayout& layout, const Record& record, size_t count) {
  const ObjectKeys& keys = layout.KeysOf(record);
  const Lists lists = {record, keys, count};
  absl::Status status = keys.classes == keys.class_names
                            ? lists.Read(keys.classes, &Record::Strings, Need::kOptional).status()
                            : lists.Read(keys.classes, &Record::Int64s, Need::kOptional).status();
  status.Update(lists.Read(keys.scores, &Record::Floats, Need::kOptional).status());
  status.Update(lists.Read(keys.masks, &Record::Strings, Need::kOptional).status());
  return status;
}

absl::StatusOr<DrawnImage> DrawnImageOf(const ObjectLayout& layout, const Record& record,
                                        Size served) {
  const auto numbers = NumbersIn(record, layout.KeysOf(record).boxes);
  if (!numbers.ok() || numbers->empty()) return DrawnImage{served};
  return DrawnImage::Of(layout.dataset(), record, served);
}

absl::StatusOr<std::vector<StoredObject>> ReadObjects(const v1::Pipeline& pipeline, int source,
                                                      const ObjectLayout& layout,
                                                      const Record& record, Size served) {
  if (pipeline.sources(source).unlabeled()) return std::vector<StoredObject>();
  const Dataset& dataset = layout.dataset();
  LADLE_ASSIGN_OR_RETURN(const DrawnImage drawn, DrawnImageOf(layout, record, served));
  LADLE_ASSIGN_OR_RETURN(std::vector<StoredObject> objects, ReadBoxes(layout, record, drawn));
  const Lists lists = {record, layout.KeysOf(record), objects.size()};
  LADLE_RETURN_IF_ERROR(ReadClasses(lists, dataset.schema.label_map, dataset.spec.label_offset(),
                                    pipeline.num_classes(), objects));
  LADLE_RETURN_IF_ERROR(
      ReadScores(lists, dataset.spec.decoder(), pipeline.sources(source), objects));
  for (StoredObject& object : objects) {
    if (object.is_crowd && pipeline.detection().skip_crowd()) object.is_wanted = false;
  }
  if (pipeline.detection().include_mask()) {
    LADLE_ASSIGN_OR_RETURN(const auto masks,
                           lists.Read(lists.keys.masks, &Record::Strings, Need::kRequired,
                                      "; include_mask needs a PNG for each, or polygons or run "
                                      "lengths in an annotation file"));
    for (size_t i = 0; i < masks.size(); ++i) objects[i].mask = masks[i];
  }
  LADLE_RETURN_IF_ERROR(
      CheckRowHasRoom(pipeline.detection(), objects, "`ladle check` finds the most in any record"));
  return objects;
}

absl::StatusOr<std::string> ReadSourceId(const ObjectLayout& layout, const Record& record) {
  const Dataset& dataset = layout.dataset();
  if (!dataset.spec.decoder().regenerate_source_id()) {
    LADLE_ASSIGN_OR_RETURN(const auto stored, Values(record, kSourceIdKey, &Record::Strings));
    if (stored.size() > 1) return record.Bytes(kSourceIdKey).status();
    if (!stored.empty() && !stored[0].empty()) return std::string(stored[0]);
    const std::string_view id_key =
        layout.is_told() && record.Has(kHubIdKey) ? kHubIdKey : kTfdsIdKey;
    if (&layout.KeysOf(record) != &kModelGardenKeys &&
        record.KindOf(id_key) == Record::Kind::kIntegers) {
      LADLE_ASSIGN_OR_RETURN(const Record::Integers ids, record.Int64s(id_key));
      if (ids.size() == 1) return absl::StrCat(ids[0]);
    }
  }
  // Model Garden keeps ids small enough for a float32.
  constexpr uint64_t kBuckets = (1 << 22) - 1;
  const std::string& key = dataset.schema.image_key;
  if (record.KindOf(key) != Record::Kind::kBytes) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<double> samples, NumbersOf(record, key));
    const std::string_view bytes(reinterpret_cast<const char*>(samples.data()),
                                 samples.size() * sizeof(double));
    return absl::StrCat(FarmFingerprint64(bytes) % kBuckets);
  }
  LADLE_ASSIGN_OR_RETURN(const std::string_view image, record.Bytes(key));
  return absl::StrCat(FarmFingerprint64(image) % kBuckets);
}

}  // namespace ladle
