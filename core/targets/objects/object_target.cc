#include "core/targets/objects/object_target.h"

#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/targets/features.h"
#include "core/targets/objects/masks.h"
#include "core/targets/objects/object_fields.h"
#include "core/targets/objects/object_guards.h"
#include "core/targets/objects/read_objects.h"
#include "core/targets/objects/taught_objects.h"

namespace ladle {
namespace {

constexpr int kMaxMaskCropSize = 4096;
// Masks have the image's size, and are decoded one at a time: as stored, as RGB, and as levels.
constexpr size_t kMaskBytesAPixel = 8;

absl::Status ResolveDetection(v1::Detection& detection, bool is_training) {
  // It stays unset in the plan, because stating it consents to dropping objects.
  LADLE_RETURN_IF_ERROR(CheckRange("max_num_instances", ObjectSlots(detection), {1, kMaxObjects}));
  if (!detection.has_skip_crowd()) detection.set_skip_crowd(is_training);
  if (detection.has_mask_crop_size()) {
    if (!detection.include_mask()) return Invalid("mask_crop_size needs include_mask");
    LADLE_RETURN_IF_ERROR(
        CheckRange("mask_crop_size", detection.mask_crop_size(), {2, kMaxMaskCropSize}));
  }
  if (!detection.source_coordinates()) return absl::OkStatus();
  if (is_training) {
    return Invalid("source_coordinates leaves boxes off their pixels, so it is for evaluation");
  }
  if (detection.include_mask() && !detection.has_mask_crop_size()) {
    return Invalid("stored masks differ in size, so source_coordinates needs mask_crop_size");
  }
  return absl::OkStatus();
}

absl::Status CheckSource(const v1::Source& source, const v1::Pipeline& pipeline) {
  if (source.has_labels() && pipeline.detection().include_mask()) {
    return Invalid("a label version has boxes without masks, so it cannot go with include_mask");
  }
  if (!source.has_min_score()) return absl::OkStatus();
  if (source.has_labels() && pipeline.has_detection()) {
    return Invalid(
        "min_score is for the records' own scores; a version's is labels.min_confidence");
  }
  if (!pipeline.has_detection())
    return Invalid("min_score needs detection; see labels.min_confidence");
  if (source.unlabeled()) return Invalid("an unlabeled source has no boxes for min_score");
  return CheckRange("min_score", source.min_score(), kProbability);
}

// Its first column is `source_id`. Then come the ObjectFields() of each view.
class ObjectTarget final : public Target {
 public:
  ObjectTarget(const TargetContext& context, ObjectLayouts layouts)
      : spec_(context.spec), layouts_(std::move(layouts)) {
    for (const auto& source : context.sources) {
      datasets_.push_back(source.dataset);
      labels_.push_back(source.labels);
    }
    columns_.push_back({"source_id", detection().integer_source_id()
                                         ? Field{v1::DATA_TYPE_INT64}
                                         : Field{v1::DATA_TYPE_STRING, {}, kDefaultTextBytes}});
    for (const auto& [view, size] : context.views) {
      const std::vector<NamedField> fields = ObjectFields(spec_, size);
      views_[view] = {size, static_cast<int>(columns_.size()), static_cast<int>(fields.size())};
      for (const auto& [name, row] : fields) {
        columns_.push_back({ObjectFieldOf(spec_, view, name), row, view});
      }
      if (detection().include_mask() && !detection().has_mask_crop_size()) {
        columns_.back().pixel_padding = 0;
      }
    }
  }

  bool follows_edits() const override { return true; }

  absl::Status Prepare(Sample& sample, Scene& scene) const override {
    LADLE_ASSIGN_OR_RETURN(sample.objects, ObjectsIn(sample));
    for (int number = 0; const StoredObject& object : sample.objects) {
      if (object.is_wanted) scene.Add(number, object.box);
      ++number;
    }
    return absl::OkStatus();
  }

  size_t ScratchBytes(const Sample& sample) const override {
    return detection().include_mask() ? sample.image_size.pixels() * kMaskBytesAPixel : 0;
  }

  absl::Status Write(const Sample& sample, std::span<const ViewScene> views,
                     RowWriter row) const override {
    const ObjectLayout& layout = *layouts_[sample.source];
    const v1::ObjectDecoder& decoder = layout.dataset().spec.decoder();
    LADLE_RETURN_IF_ERROR(WriteSourceId(layout, *sample.record, row(0)));
    DrawnImage drawn = {sample.image_size};
    if (detection().include_mask() && !sample.objects.empty()) {
      LADLE_ASSIGN_OR_RETURN(drawn, DrawnImageOf(layout, *sample.record, sample.image_size));
      if (views.empty()) return CheckMasks(sample, drawn.size, decoder);
    }
    for (const auto& [name, scene] : views) {
      LADLE_RETURN_IF_ERROR(
          WriteObjects(spec_, decoder, sample.objects, drawn, scene, RowsOf(views_.at(name), row)));
    }
    return absl::OkStatus();
  }

  absl::Status WritePadding(RowWriter row) const override {
    // Padding's id is empty text, or -1.
    std::memset(row(0), detection().integer_source_id() ? 0xff : 0, columns_[0].row.bytes());
    Scene untouched;
    for (const auto& [name, view] : views_) {
      untouched.Reset(view.size);
      LADLE_RETURN_IF_ERROR(WriteObjects(spec_, {}, {}, {}, untouched, RowsOf(view, row)));
    }
    return absl::OkStatus();
  }

 private:
  struct View {
    Size size;
    int first_column;
    int column_count;
  };

  const v1::Detection& detection() const { return spec_.detection(); }

  absl::StatusOr<std::vector<StoredObject>> ObjectsIn(const Sample& sample) const {
    const int s = sample.source;
    const LabelVersion* const version = labels_[s].version();
    if (version == nullptr) {
      return ReadObjects(spec_, s, *layouts_[s], *sample.record, sample.image_size);
    }
    LADLE_ASSIGN_OR_RETURN(const BoxRow row, BoxRow::Read(*version, sample.index));
    LADLE_ASSIGN_OR_RETURN(std::vector<StoredObject> objects,
                           ObjectsOf(row, spec_.sources(s).labels(), *datasets_[s], *sample.record,
                                     sample.image_size));
    LADLE_RETURN_IF_ERROR(
        CheckRowHasRoom(detection(), objects, "a higher labels.min_confidence leaves fewer"));
    return objects;
  }

  static std::vector<uint8_t*> RowsOf(const View& view, RowWriter row) {
    std::vector<uint8_t*> rows(view.column_count);
    for (int i = 0; i < view.column_count; ++i) rows[i] = row(view.first_column + i);
    return rows;
  }

  static absl::Status CheckMasks(const Sample& sample, Size drawn,
                                 const v1::ObjectDecoder& decoder) {
    MaskReader reader;
    for (size_t i = 0; i < sample.objects.size(); ++i) {
      if (!sample.objects[i].is_wanted) continue;
      LADLE_RETURN_IF_ERROR(At(absl::StrCat("mask ", i),
                               reader.Open(sample.objects[i].mask, drawn, MaskThreshold(decoder))));
    }
    return absl::OkStatus();
  }

  absl::Status WriteSourceId(const ObjectLayout& layout, const Record& record, uint8_t* to) const {
    LADLE_ASSIGN_OR_RETURN(const std::string id, ReadSourceId(layout, record));
    if (!detection().integer_source_id()) {
      return At("source_id", WriteText(id, {to, kDefaultTextBytes}));
    }
    if (absl::SimpleAtoi(id, reinterpret_cast<int64_t*>(to))) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("source_id ", Quoted(id),
                                            " is not an integer; leave out integer_source_id, ",
                                            "or set decoder.regenerate_source_id"));
  }

  const v1::Pipeline spec_;
  // These keep alive what the layouts refer to.
  std::vector<std::shared_ptr<const Dataset>> datasets_;
  const ObjectLayouts layouts_;
  std::vector<SourceLabels> labels_;
  std::map<std::string, View> views_;
};

}  // namespace

absl::Status ResolveObjectSettings(v1::Pipeline& pipeline) {
  for (int s = 0; s < pipeline.sources_size(); ++s) {
    LADLE_RETURN_IF_ERROR(
        At(absl::StrCat("sources[", s, "]"), CheckSource(pipeline.sources(s), pipeline)));
  }
  if (!pipeline.has_detection()) return absl::OkStatus();
  if (pipeline.is_multilabel()) return Invalid("is_multilabel cannot go with detection");
  return At("detection", ResolveDetection(*pipeline.mutable_detection(), pipeline.is_training()));
}

void NoteObjectSettings(const Dataset& dataset, v1::DataFingerprint& fingerprint) {
  const v1::ObjectDecoder& decoder = dataset.spec.decoder();
  auto& settings = *fingerprint.mutable_settings();
  if (const auto& label_map = dataset.schema.label_map) {
    // Of the classes, so that saving the file another way is no change. Nor is listing a name
    // without a class, which lets a run go on that its absence ended.
    std::string all;
    for (const auto& [name, id] : *label_map) {
      if (id != kNoClass) absl::StrAppend(&all, id, ",", name.size(), ",", name);
    }
    settings["decoder.label_map"] = HashAsText(Hash(all));
  }
  if (decoder.regenerate_source_id()) settings["decoder.regenerate_source_id"] = "true";
  if (decoder.has_mask_binarize_threshold()) {
    settings["decoder.mask_binarize_threshold"] =
        absl::StrFormat("%.17g", decoder.mask_binarize_threshold());
  }
  if (!decoder.score_field_key().empty()) {
    settings["decoder.score_field_key"] = decoder.score_field_key();
  }
  if (decoder.has_drawn_upright()) {
    settings["decoder.drawn_upright"] = decoder.drawn_upright() ? "true" : "false";
  }
  const ObjectLayout layout(dataset);
  if (!layout.is_told() || layout.keys() == nullptr) return;
  const ObjectKeys& keys = *layout.keys();
  settings["boxes"] =
      absl::StrCat(keys.boxes, " and ", keys.classes, ", as ",
                   v1::BoxFormat_Name(layout.box_format().value_or(v1::BoxFormat())));
  // Annotation files and a table's columns are no part of the records' hash.
  const auto& hashes = dataset.reader->manifest().field_hashes;
  std::string all;
  for (const std::string_view key :
       {keys.boxes, keys.classes, keys.class_names, keys.areas, keys.crowds, keys.scores,
        keys.masks, std::string_view(decoder.score_field_key())}) {
    if (const auto found = hashes.find(std::string(key)); found != hashes.end()) {
      absl::StrAppend(&all, key, "=", found->second, ",");
    }
  }
  if (!all.empty()) settings["annotations"] = HashAsText(Hash(all));
}

TargetOrError MakeObjectTarget(const TargetContext& context) {
  if (!context.spec.has_detection()) return nullptr;
  ObjectLayouts layouts;
  for (const auto& source : context.sources) {
    layouts.push_back(source.dataset ? std::make_unique<ObjectLayout>(*source.dataset) : nullptr);
  }
  LADLE_RETURN_IF_ERROR(CheckObjectSources(context.spec, layouts));
  for (int s = 0; s < context.spec.sources_size(); ++s) {
    if (const LabelVersion* const version = context.sources[s].labels.version()) {
      LADLE_RETURN_IF_ERROR(At(absl::StrCat("sources[", s, "]"),
                               CheckKeepsBoxes(*version, context.spec.sources(s).labels())));
    }
  }
  return std::make_unique<ObjectTarget>(context, std::move(layouts));
}

}  // namespace ladle
