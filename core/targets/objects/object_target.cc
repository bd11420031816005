#include "core/targets/objects/object_target.h"

#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/data/stated_size.h"
#include "core/targets/features.h"
#include "core/targets/objects/masks.h"
#include "core/targets/objects/object_fields.h"
#include "core/targets/objects/read_objects.h"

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

absl::Status CheckSource(const v1::Source& source, bool has_detection) {
  if (!source.has_min_score()) return absl::OkStatus();
  if (!has_detection) return Invalid("min_score needs detection; see labels.min_confidence");
  if (source.unlabeled()) return Invalid("an unlabeled source has no boxes for min_score");
  return CheckRange("min_score", source.min_score(), kProbability);
}

// Refuses a source without boxes, and a mix of sources that may count classes differently.
absl::Status CheckDatasets(const TargetContext& context) {
  std::string of_model_garden;
  std::string of_tfds;
  std::string without_offset;
  for (int s = 0; s < context.spec.sources_size(); ++s) {
    const Dataset* dataset = context.sources[s].dataset.get();
    if (dataset == nullptr || context.spec.sources(s).unlabeled()) continue;
    const std::string& name = context.spec.sources(s).dataset();
    if (const double level = dataset->spec.decoder().mask_binarize_threshold();
        !(level >= 0 && level < 255)) {
      return Invalid("dataset ", Quoted(name), ": decoder.mask_binarize_threshold is ", level,
                     "; it is a grey level, from 0 to below 255");
    }
    if (dataset->schema.object_keys == nullptr) {
      return absl::NotFoundError(absl::StrCat(
          "dataset ", Quoted(name), ": its first records have no ", kModelGardenKeys.boxes, " or ",
          kTfdsKeys.boxes, "; ", dataset->schema.first.keys,
          "; mark the source `unlabeled: true`, or give the dataset `decoder: {}` to search "
          "further"));
    }
    if (dataset->schema.object_keys == &kTfdsKeys && !dataset->traits.box_format) {
      return Invalid("dataset ", Quoted(name),
                     ": nothing tells the order and scale of the numbers in ",
                     Quoted(kTfdsKeys.boxes),
                     "; for detection, write the boxes as Model Garden or TFDS does, in TFRecords");
    }
    (dataset->schema.object_keys == &kModelGardenKeys ? of_model_garden : of_tfds) = name;
    if (!dataset->spec.has_label_offset()) without_offset = name;
  }
  if (of_model_garden.empty() || of_tfds.empty() || without_offset.empty()) return absl::OkStatus();
  return Invalid("dataset ", Quoted(of_model_garden), " keeps objects as Model Garden does and ",
                 Quoted(of_tfds), " as TFDS does, so they may count classes differently; ",
                 "state label_offset for ", Quoted(without_offset), " and each of the others");
}

// Its first column is `source_id`. Then come the ObjectFields() of each view.
class ObjectTarget final : public Target {
 public:
  explicit ObjectTarget(const TargetContext& context) : spec_(context.spec) {
    for (const auto& source : context.sources) datasets_.push_back(source.dataset);
    columns_.push_back({"source_id", detection().integer_source_id()
                                         ? Field{v1::DATA_TYPE_INT64}
                                         : Field{v1::DATA_TYPE_STRING, {}, kDefaultTextBytes}});
    for (const auto& [view, size] : context.views) {
      const std::vector<NamedField> fields = ObjectFields(detection(), size);
      views_[view] = {size, static_cast<int>(columns_.size()), static_cast<int>(fields.size())};
      const std::string prefix = spec_.views().empty() ? "" : view + "_";
      for (const auto& [name, row] : fields) columns_.push_back({prefix + name, row, view});
      if (detection().include_mask() && !detection().has_mask_crop_size()) {
        columns_.back().pixel_padding = 0;
      }
    }
  }

  bool follows_edits() const override { return true; }

  absl::Status Prepare(Sample& sample, Scene& scene) const override {
    const Dataset& dataset = *datasets_[sample.source];
    LADLE_ASSIGN_OR_RETURN(sample.objects, ReadObjects(spec_, sample.source, dataset,
                                                       *sample.record, sample.image_size));
    if (sample.objects.empty()) return absl::OkStatus();
    for (int number = 0; const StoredObject& object : sample.objects) {
      if (object.is_wanted) scene.Add(number, object.box);
      ++number;
    }
    return CheckOrientationOfBoxes(*sample.record, dataset.schema.image_key, dataset.spec,
                                   sample.image_size);
  }

  size_t ScratchBytes(const Sample& sample) const override {
    return detection().include_mask() ? sample.image_size.pixels() * kMaskBytesAPixel : 0;
  }

  absl::Status Write(const Sample& sample, std::span<const ViewScene> views,
                     RowWriter row) const override {
    const Dataset& dataset = *datasets_[sample.source];
    const v1::ObjectDecoder& decoder = dataset.spec.decoder();
    LADLE_RETURN_IF_ERROR(WriteSourceId(dataset, *sample.record, row(0)));
    if (views.empty() && detection().include_mask()) return CheckMasks(sample, decoder);
    for (const auto& [name, scene] : views) {
      LADLE_RETURN_IF_ERROR(
          WriteObjects(detection(), decoder, sample.objects, scene, RowsOf(views_.at(name), row)));
    }
    return absl::OkStatus();
  }

  absl::Status WritePadding(RowWriter row) const override {
    // Padding's id is empty text, or -1.
    std::memset(row(0), detection().integer_source_id() ? 0xff : 0, columns_[0].row.bytes());
    Scene untouched;
    for (const auto& [name, view] : views_) {
      untouched.Reset(view.size);
      LADLE_RETURN_IF_ERROR(WriteObjects(detection(), {}, {}, untouched, RowsOf(view, row)));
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

  static std::vector<uint8_t*> RowsOf(const View& view, RowWriter row) {
    std::vector<uint8_t*> rows(view.column_count);
    for (int i = 0; i < view.column_count; ++i) rows[i] = row(view.first_column + i);
    return rows;
  }

  static absl::Status CheckMasks(const Sample& sample, const v1::ObjectDecoder& decoder) {
    MaskReader reader;
    for (size_t i = 0; i < sample.objects.size(); ++i) {
      if (!sample.objects[i].is_wanted) continue;
      LADLE_RETURN_IF_ERROR(
          At(absl::StrCat("mask ", i),
             reader.Open(sample.objects[i].mask, sample.image_size, MaskThreshold(decoder))));
    }
    return absl::OkStatus();
  }

  absl::Status WriteSourceId(const Dataset& dataset, const Record& record, uint8_t* to) const {
    LADLE_ASSIGN_OR_RETURN(const std::string id, ReadSourceId(dataset, record));
    if (!detection().integer_source_id()) {
      return At("source_id", WriteText(id, {to, kDefaultTextBytes}));
    }
    if (absl::SimpleAtoi(id, reinterpret_cast<int64_t*>(to))) return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("source_id ", Quoted(id),
                                            " is not an integer; leave out integer_source_id, ",
                                            "or set decoder.regenerate_source_id"));
  }

  const v1::Pipeline spec_;
  std::vector<std::shared_ptr<const Dataset>> datasets_;
  std::map<std::string, View> views_;
};

}  // namespace

absl::Status ResolveObjectSettings(v1::Pipeline& pipeline) {
  for (int s = 0; s < pipeline.sources_size(); ++s) {
    LADLE_RETURN_IF_ERROR(At(absl::StrCat("sources[", s, "]"),
                             CheckSource(pipeline.sources(s), pipeline.has_detection())));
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
}

TargetOrError MakeObjectTarget(const TargetContext& context) {
  if (!context.spec.has_detection()) return nullptr;
  LADLE_RETURN_IF_ERROR(CheckDatasets(context));
  return std::make_unique<ObjectTarget>(context);
}

}  // namespace ladle
