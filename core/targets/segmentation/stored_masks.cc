#include "core/targets/segmentation/stored_masks.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "core/base/choices.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/codec/formats.h"
#include "core/codec/orientation.h"
#include "core/codec/png/mask_png.h"
#include "core/data/mask_keys.h"
#include "core/targets/segmentation/mask_follower.h"

namespace ladle {
namespace {

std::vector<std::string> UsualKeysIn(const Schema& schema) {
  std::vector<std::string> keys;
  for (const std::string_view key : kUsualMaskKeys) {
    const auto field = schema.fields.find(key);
    if (field != schema.fields.end() && field->second.kind == Record::Kind::kBytes &&
        field->second.bytes >= kLeastPngBytes && key != schema.image_key) {
      keys.emplace_back(key);
    }
  }
  return keys;
}

// `record` is needed only without `mask_path`.
absl::StatusOr<std::string_view> ReadPng(const Dataset& dataset, const std::string& key,
                                         int64_t index, const Record* record, ReadBuffer& buffer) {
  if (const Reader* files = dataset.mask_files.get()) {
    LADLE_ASSIGN_OR_RETURN(record, files->Read(index, Wanted::kAllFields, buffer));
    return record->Bytes(files->declarations().image_keys.front());
  }
  LADLE_ASSIGN_OR_RETURN(const std::string_view bytes, record->Bytes(key));
  if (bytes.ends_with(".png")) {
    return Invalid("it names a file; set `mask_path: \"{", key, "}\"`, with any folder before it");
  }
  return bytes;
}

// Whether the mask was drawn on the photo as its EXIF orientation shows it, if anything tells.
std::optional<bool> IsDrawnUpright(const Dataset& dataset, Size mask, Size image, int orientation) {
  const v1::Dataset& spec = dataset.spec;
  const bool is_turned = dataset.schema.image_settings.apply_exif_orientation;
  // Only a quarter turn of an image that is not square shows in its size.
  if (UprightSize(image, orientation) != image) return (mask == image) == is_turned;
  if (spec.decoder().has_drawn_upright()) return spec.decoder().drawn_upright();
  if (spec.has_apply_exif_orientation()) return spec.apply_exif_orientation();
  return dataset.traits.has_upright_objects ? std::optional(true) : std::nullopt;
}

absl::StatusOr<int> OrientationOf(const Dataset& dataset, const Record& record,
                                  const EncodedMask& mask, Size image) {
  if (!dataset.spec.raw_shape().empty()) return 1;
  const bool is_turned = dataset.schema.image_settings.apply_exif_orientation;
  if (const int own = ExifOrientation(mask.png); own != 1) return is_turned ? own : 1;
  LADLE_ASSIGN_OR_RETURN(const std::string_view photo, record.Bytes(dataset.schema.image_key));
  const int orientation = ExifOrientation(photo);
  if (orientation == 1 || (mask.size != image && mask.size != UprightSize(image, orientation))) {
    return 1;
  }
  const std::optional<bool> is_upright = IsDrawnUpright(dataset, mask.size, image, orientation);
  if (!is_upright) {
    return Invalid("the image has EXIF orientation ", orientation, ", and the mask's size does ",
                   "not show which way up it was drawn; set apply_exif_orientation: true if on ",
                   "the upright image, as viewers and most labeling tools show it, or false if on ",
                   "the stored one");
  }
  if (*is_upright == is_turned) return 1;
  if (is_turned) return orientation;
  return Invalid("it was drawn on the image turned upright by its EXIF orientation; set ",
                 "apply_exif_orientation: true");
}

}  // namespace

absl::StatusOr<std::string> MaskKeyOf(const Dataset& dataset) {
  if (dataset.mask_files != nullptr) return "";
  const Schema& schema = dataset.schema;
  if (const std::string& stated = dataset.spec.mask_field_key(); !stated.empty()) {
    if (schema.fields.contains(stated)) return stated;
    return absl::NotFoundError("mask_field_key: " +
                               UnknownName("field", stated, KeysOf(schema.fields)));
  }
  const std::vector<std::string> keys = UsualKeysIn(schema);
  if (keys.size() == 1 || (!keys.empty() && keys[0] == kMaskKey)) return keys[0];
  if (!keys.empty()) {
    return Invalid("any of ", QuotedList(keys), " may hold its masks; choose one, as in ",
                   "`mask_field_key: ", keys[0], "`");
  }
  return absl::NotFoundError(absl::StrCat("it has no masks; ", schema.first.keys,
                                          "; set mask_path, as in \"masks/{stem}.png\", or ",
                                          "mask_field_key, or mark the source `unlabeled: true`"));
}

bool IsForSegmentation(const Dataset& dataset) {
  if (dataset.mask_files != nullptr || !dataset.spec.mask_field_key().empty()) return true;
  const std::vector<std::string> keys = UsualKeysIn(dataset.schema);
  if (keys.empty()) return false;
  if (keys[0] != kMaskKey && !dataset.schema.label_key.empty()) return false;
  ReadBuffer buffer;
  const absl::StatusOr<const Record*> first = dataset.reader->Read(0, Wanted::kAllFields, buffer);
  return first.ok() && FormatOf((*first)->Bytes(keys[0]).value_or("")) == "PNG";
}

void NoteMaskSettings(const Dataset& dataset, v1::DataFingerprint& fingerprint) {
  auto& settings = *fingerprint.mutable_settings();
  if (dataset.mask_files != nullptr) {
    settings["mask files"] = HashAsText(dataset.mask_files->manifest().records_hash);
  } else if (const absl::StatusOr<std::string> key = MaskKeyOf(dataset); key.ok()) {
    settings["mask_field_key"] = *key;
  }
  std::string table;
  for (const std::string& value : KeysOf(dataset.spec.mask_classes())) {
    absl::StrAppend(&table, value, ":", dataset.spec.mask_classes().at(value), "\n");
  }
  if (!table.empty()) settings["mask_classes"] = HashAsText(Hash(table));
  if (const v1::ObjectDecoder& decoder = dataset.spec.decoder(); decoder.has_drawn_upright()) {
    settings["decoder.drawn_upright"] = decoder.drawn_upright() ? "true" : "false";
  }
}

absl::StatusOr<EncodedMask> FindMask(const Dataset& dataset, const std::string& key, int64_t index,
                                     const Record& record, Size image, ReadBuffer& buffer) {
  EncodedMask mask;
  LADLE_ASSIGN_OR_RETURN(mask.png, ReadPng(dataset, key, index, &record, buffer));
  LADLE_ASSIGN_OR_RETURN(mask.size, MaskPngSize(mask.png));
  LADLE_ASSIGN_OR_RETURN(mask.orientation, OrientationOf(dataset, record, mask, image));
  const Size turned = UprightSize(mask.size, mask.orientation);
  if (turned == image) return mask;
  return BadRecord(absl::StrCat("it is ", ToText(turned), ", but the image is ", ToText(image)));
}

std::string MaskPlace(const Dataset& dataset, const std::string& key, int64_t index) {
  return "mask " + (dataset.mask_files != nullptr ? dataset.mask_files->Place(index) : Quoted(key));
}

absl::StatusOr<StoredMasks> StoredMasks::Create(std::shared_ptr<const Dataset> dataset,
                                                const v1::Pipeline& pipeline) {
  LADLE_ASSIGN_OR_RETURN(std::string key, MaskKeyOf(*dataset));
  LADLE_ASSIGN_OR_RETURN(MaskClasses classes, MaskClasses::Create(dataset->spec, pipeline));
  const bool ignores_white =
      dataset->spec.mask_classes().empty() && pipeline.segmentation().ignore_label() == UINT8_MAX;
  StoredMasks masks(std::move(dataset), std::move(key), std::move(classes));
  if (ignores_white) LADLE_RETURN_IF_ERROR(masks.RefuseBlackAndWhite());
  return masks;
}

// Masks of two classes are often saved as 0 and 255. Read as they are, their objects would all be
// ignored, and the model would learn to find none. Usually the first mask rules that out.
absl::Status StoredMasks::RefuseBlackAndWhite() const {
  constexpr int64_t kMaxProbes = 16;
  const int64_t probes = std::min(kMaxProbes, dataset_->num_records());
  Workspace workspace;
  bool has_white = false;
  bool has_others = false;
  const auto note = [&](const StoredPixel& pixel) {
    has_white |= pixel.number == UINT8_MAX;
    has_others |= pixel.number != UINT8_MAX && pixel.number != 0;
    return 0;
  };
  const auto probe = [&](int64_t index) -> absl::Status {
    const Record* record = nullptr;
    if (dataset_->mask_files == nullptr) {
      LADLE_ASSIGN_OR_RETURN(record,
                             dataset_->reader->Read(index, Wanted::kAllFields, workspace.file));
    }
    LADLE_ASSIGN_OR_RETURN(const std::string_view png,
                           ReadPng(*dataset_, key_, index, record, workspace.file));
    LADLE_ASSIGN_OR_RETURN(const Size size, MaskPngSize(png));
    if (size.pixels() * (1 + ClassPngDecoder::kScratchBytesAPixel) > kMaxProbeBytes) {
      return absl::OkStatus();
    }
    return workspace.decoder.Decode(png, note, PlaneIn<uint8_t>(workspace.stored, size));
  };
  for (int64_t i = 0; i < probes && !has_others; ++i) {
    const int64_t index = i * dataset_->num_records() / probes;
    // Other faults are reported when the record's turn comes.
    if (const absl::Status status = probe(index); absl::IsUnavailable(status)) {
      return At(MaskPlace(*dataset_, key_, index), status);
    }
  }
  if (!has_white || has_others) return absl::OkStatus();
  return Invalid("its masks seem to hold only 0 and 255, and 255 is ignore_label; set ",
                 "`mask_classes: {0: 0, 255: 1}` if 255 is a class, or `mask_classes: {other: ",
                 "same}` if it is to be ignored");
}

void StoredMasks::Prefetch(int64_t index) const {
  if (dataset_->mask_files != nullptr) dataset_->mask_files->Prefetch(index);
}

size_t StoredMasks::ScratchBytes(const Sample& sample, size_t element_bytes) const {
  const Reader* files = dataset_->mask_files.get();
  return (files == nullptr ? 0 : std::min(files->ExtentOf(sample.index).bytes, kMaxRecordBytes)) +
         sample.image_size.pixels() * (ClassPngDecoder::kScratchBytesAPixel + 2 * element_bytes);
}

template <typename T>
absl::StatusOr<Plane<const T>> StoredMasks::Read(const Sample& sample, Workspace& workspace) const {
  const auto read = [&]() -> absl::StatusOr<Plane<const T>> {
    LADLE_ASSIGN_OR_RETURN(
        const EncodedMask mask,
        FindMask(*dataset_, key_, sample.index, *sample.record, sample.image_size, workspace.file));
    const Plane<T> stored = PlaneIn<T>(workspace.stored, mask.size);
    const auto class_of = [this](const StoredPixel& pixel) { return classes_.Of(pixel); };
    LADLE_RETURN_IF_ERROR(workspace.decoder.Decode(mask.png, class_of, stored));
    if (mask.orientation == 1) return Plane<const T>(stored);
    const Plane<T> turned = PlaneIn<T>(workspace.turned, sample.image_size);
    TurnPlaneUpright<T>(stored, mask.orientation, turned);
    return Plane<const T>(turned);
  };
  absl::StatusOr<Plane<const T>> mask = read();
  return mask.ok() ? mask : At(MaskPlace(*dataset_, key_, sample.index), mask.status());
}

template absl::StatusOr<Plane<const uint8_t>> StoredMasks::Read(const Sample&, Workspace&) const;
template absl::StatusOr<Plane<const int32_t>> StoredMasks::Read(const Sample&, Workspace&) const;

}  // namespace ladle
