#include "core/tools/check/object_census.h"

#include <algorithm>
#include <vector>

#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/targets/objects/masks.h"
#include "core/targets/objects/read_objects.h"
#include "core/tools/check/census_report.h"

namespace ladle {
namespace {

bool ReachesOutside(const Box& box, Size image) {
  // Anything less comes from rounding the box's shares.
  constexpr double kSlack = 0.5;
  return std::min(box.ymin, box.xmin) < -kSlack || box.ymax > image.height + kSlack ||
         box.xmax > image.width + kSlack;
}

bool MissesImage(const Box& box, Size image) {
  return std::min(box.ymax, box.xmax) <= 0 || box.ymin >= image.height || box.xmin >= image.width;
}

}  // namespace

absl::Status ObjectCensus::Count(const Finding& finding) {
  const Record& record = *finding.record;
  const ObjectKeys& keys = layout_.KeysOf(record);
  if (!record.Has(keys.boxes) && !record.Has(keys.classes) && !record.Has(keys.class_names)) {
    return absl::OkStatus();
  }
  // Columns of boxes may be of any convention.
  if (&keys != &kModelGardenKeys && !layout_.box_format()) return absl::OkStatus();
  const auto names = record.Strings(keys.class_names).value_or(std::vector<std::string_view>());
  const auto classes = record.Int64s(keys.classes).value_or(Record::Integers());
  const absl::StatusOr<DrawnImage> drawn = DrawnOn(finding);
  const absl::StatusOr<std::vector<StoredObject>> objects =
      drawn.ok() ? ReadBoxes(layout_, record, *drawn) : drawn.status();

  const absl::MutexLock lock(mu_);
  for (const std::string_view name : names) ++names_[std::string(name)];
  for (size_t i = 0; i < classes.size(); ++i) {
    Census::Class& each = classes_[classes[i]];
    if (each.count++ > 0) continue;
    const std::span<const std::string> listed = layout_.class_names();
    if (classes[i] >= 0 && classes[i] < std::ssize(listed)) each.name = listed[classes[i]];
    if (names.size() == classes.size()) each.name = names[i];
  }
  LADLE_RETURN_IF_ERROR(objects.status());
  most_ = std::max<int64_t>(most_, objects->size());
  for (const StoredObject& object : *objects) {
    if (!ReachesOutside(object.box, finding.size)) continue;
    ++outside_;
    if (MissesImage(object.box, finding.size)) ++wholly_outside_;
    first_record_outside_ = std::min(first_record_outside_, finding.index);
  }
  return CheckOtherLists(layout_, record, objects->size());
}

absl::Status ObjectCensus::CheckMasks(const Finding& finding) const {
  const Record& record = *finding.record;
  const std::string_view key = layout_.KeysOf(record).masks;
  if (record.KindOf(key) == Record::Kind::kNothing) return absl::OkStatus();
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> masks, record.Strings(key));
  LADLE_ASSIGN_OR_RETURN(const DrawnImage drawn, DrawnOn(finding));
  thread_local MaskReader reader;
  for (size_t i = 0; i < masks.size(); ++i) {
    // Among objects with polygons, some may have only a box.
    if (masks[i].empty()) continue;
    LADLE_RETURN_IF_ERROR(At(absl::StrCat("mask ", i), reader.Open(masks[i], drawn.size, {})));
  }
  return absl::OkStatus();
}

absl::StatusOr<DrawnImage> ObjectCensus::DrawnOn(const Finding& finding) const {
  // ImageNet's shards have boxes that nobody reads, and their turned photos are no fault.
  if (!layout_.is_told() && !layout_.dataset().spec.has_decoder()) return DrawnImage{finding.size};
  return DrawnImageOf(layout_, *finding.record, finding.size);
}

std::string ObjectCensus::Describe(const LabelMap* label_map, bool all_classes) const {
  if (layout_.keys() != nullptr || layout_.is_told()) {
    const absl::Status settled = layout_.CheckIsSettled();
    if (!settled.ok()) return absl::StrCat("  for `detection`: ", settled.message(), "\n");
  }
  if (empty()) return "";
  std::string text = absl::StrCat(DescribeClasses(label_map, all_classes),
                                  "  most objects in one record: ", most_, "\n");
  if (outside_ > 0) {
    absl::StrAppend(&text, "  boxes that reach outside their image: ", outside_, ", of which ",
                    wholly_outside_, " wholly; the first is in record ", first_record_outside_,
                    "\n");
  }
  return text;
}

std::string ObjectCensus::DescribeClasses(const LabelMap* label_map, bool all_classes) const {
  // ImageNet's shards have boxes without classes.
  if (classes_.empty() && names_.empty()) return "";
  Census::Classes classes = label_map == nullptr ? classes_ : Census::Classes();
  std::vector<std::string> unknown;
  int64_t without_class = 0;
  for (const auto& [name, count] : names_) {
    if (label_map != nullptr && label_map->contains(name)) {
      classes.try_emplace(label_map->at(name), Census::Class{0, name}).first->second.count += count;
    } else if (label_map != nullptr || classes_.empty()) {
      unknown.push_back(name);
      without_class += count;
    }
  }
  int64_t total = without_class;
  for (const auto& [id, each] : classes) total += each.count;
  std::string text = absl::StrCat("  objects: ", total, ", in ", classes.size(), " classes\n",
                                  classes.empty() ? "" : ClassHistogram(classes, all_classes));
  if (unknown.empty()) return text;
  return absl::StrCat(text,
                      label_map != nullptr
                          ? "  objects whose names the label map lacks: "
                          : "  objects that have only names, and need decoder.label_map: ",
                      without_class, ", named ", QuotedList(unknown), "\n");
}

}  // namespace ladle
