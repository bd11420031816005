#include "core/formats/formats.h"

#include <algorithm>
#include <array>

#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/config/message_reader.h"
#include "core/data/class_scan.h"
#include "core/data/file_marks.h"
#include "core/data/object_layout.h"
#include "core/data/shard_checks.h"
#include "core/data/shard_folder.h"
#include "core/formats/array_record/array_record_reader.h"
#include "core/formats/coco/coco_files.h"
#include "core/formats/files/image_folder.h"
#include "core/formats/parquet/parquet_folder.h"
#include "core/formats/table/mask_files.h"
#include "core/formats/table/tables.h"
#include "core/formats/tfrecord/tfrecord_reader.h"
#include "core/formats/voc/voc_files.h"
#include "core/formats/webdataset/tar_folder.h"
#include "core/formats/webdataset/webdataset_reader.h"
#include "core/formats/yolo/yolo_files.h"
#include "core/storage/paths.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

// Fails with DATA_LOSS if the names of the files that would be read show a gap, a stale set or a
// copy.
using NameCheck = absl::Status (*)(const Input&);

// A setting that only some formats take. To the others it is an error, since it would do nothing.
struct OwnSetting {
  std::string_view name;
  std::string_view meant_for;
  bool (*is_stated)(const v1::Dataset&);
};

constexpr OwnSetting kImagePath = {"image_path", "tables and COCO files",
                                   [](auto& spec) { return !spec.image_path().empty(); }};
constexpr OwnSetting kLabelColumns = {"label_columns", "tables",
                                      [](auto& spec) { return !spec.label_columns().empty(); }};
constexpr OwnSetting kSubset = {"subset", "a folder of Parquet files or tars with a README.md",
                                [](auto& spec) { return !spec.subset().empty(); }};
constexpr OwnSetting kContiguousClasses = {
    "decoder.contiguous_classes", "COCO files",
    [](auto& spec) { return spec.decoder().contiguous_classes(); }};
constexpr OwnSetting kCornersFrom = {"decoder.corners_from", "VOC's XML files",
                                     [](auto& spec) { return spec.decoder().has_corners_from(); }};
constexpr OwnSetting kBoxFields = {"decoder.box_format, like box_field_key and class_field_key,",
                                   "boxes in features or columns",
                                   [](auto& spec) { return TellsObjectFields(spec.decoder()); }};
constexpr std::array kOwnSettings = {&kImagePath,         &kLabelColumns, &kSubset,
                                     &kContiguousClasses, &kCornersFrom,  &kBoxFields};

struct Format {
  v1::Dataset::FileType type;
  // Goes by a definite mark, and fails only with errors of storage.
  absl::StatusOr<bool> (*recognizes)(const Input&);
  ReaderOrError (*open)(const Input&);
  // Null for a format without shards, which takes whatever it finds in a folder.
  NameCheck check_names = nullptr;
  std::vector<const OwnSetting*> takes = {&kBoxFields};
  FormatTraits traits = {};
};

absl::Status CheckAllNames(const Input& input) { return CheckShardNames(input.paths, input); }

constexpr std::string_view kLabelImages =
    "give each class a folder, or list the images and their classes in a map file";

constexpr FormatTraits Annotated(v1::BoxFormat box_format, bool is_always_upright) {
  return {.numbers_its_classes = true,
          .box_format = box_format,
          .has_annotation_files = true,
          .has_upright_objects = is_always_upright,
          .has_label_fields = false,
          .how_to_label = "its files list objects, which a pipeline reads with `detection: {}`"};
}

// The first that recognises the input reads it, so those that go by content come before those that
// go by names.
const std::vector<Format>& Formats() {
  static const std::vector<Format> formats = {
      // TFDS names the shards of these two alike, and in a folder such names pass for TFRecords.
      {.type = v1::Dataset::FILE_TYPE_ARRAY_RECORD,
       .recognizes = AreArrayRecords,
       .open = OpenArrayRecords,
       .check_names =
           [](const Input& in) { return FindShards(in, kArrayRecordExtensions).status(); },
       .traits = {.box_format = v1::BOX_FORMAT_NORMALIZED_YXYX, .stores_fields_with_image = true}},
      {.type = v1::Dataset::FILE_TYPE_TFRECORD,
       .recognizes = AreTfRecords,
       .open = OpenTfRecords,
       .check_names = [](const Input& in) { return FindShards(in, kTfRecordExtensions).status(); },
       .traits = {.box_format = v1::BOX_FORMAT_NORMALIZED_YXYX, .stores_fields_with_image = true}},
      // This comes before Parquet, since img2dataset writes a Parquet file beside each tar.
      {.type = v1::Dataset::FILE_TYPE_WEBDATASET,
       .recognizes = AreWebDatasetTars,
       .open = OpenWebDataset,
       .check_names = [](const Input& in) { return FindTars(in).status(); },
       .takes = {&kSubset, &kBoxFields},
       .traits = {.stores_fields_with_image = true}},
      {.type = v1::Dataset::FILE_TYPE_PARQUET,
       .recognizes = AreParquetFiles,
       .open = OpenParquetShardsOrTables,
       .check_names = [](const Input& in) { return FindParquetFiles(in).status(); },
       .takes = {&kSubset, &kBoxFields}},
      {.type = v1::Dataset::FILE_TYPE_TABLE,
       .recognizes = AreTables,
       .open = OpenTables,
       .check_names = CheckAllNames,
       .takes = {&kImagePath, &kLabelColumns, &kBoxFields},
       .traits = {.numbers_its_classes = true}},
      {.type = v1::Dataset::FILE_TYPE_COCO,
       .recognizes = AreCocoFiles,
       .open = OpenCocoFiles,
       .takes = {&kImagePath, &kContiguousClasses},
       .traits = Annotated(v1::BOX_FORMAT_XYWH, /*is_always_upright=*/false)},
      {.type = v1::Dataset::FILE_TYPE_YOLO,
       .recognizes = AreYoloFiles,
       .open = OpenYoloFiles,
       .takes = {},
       .traits = Annotated(v1::BOX_FORMAT_NORMALIZED_CXCYWH, /*is_always_upright=*/true)},
      {.type = v1::Dataset::FILE_TYPE_VOC,
       .recognizes = AreVocFiles,
       .open = OpenVocFiles,
       .takes = {&kCornersFrom},
       .traits = Annotated(v1::BOX_FORMAT_XYXY, /*is_always_upright=*/false)},
      {.type = v1::Dataset::FILE_TYPE_IMAGE_FOLDER,
       .recognizes = AreImageFolders,
       .open = OpenImageFolders,
       .traits = {.numbers_its_classes = true,
                  .has_label_fields = false,
                  .how_to_label = kLabelImages}},
      {.type = v1::Dataset::FILE_TYPE_MAP_FILE,
       .recognizes = AreMapFiles,
       .open = OpenTables,
       .check_names = CheckAllNames,
       .takes = {&kImagePath, &kLabelColumns, &kBoxFields},
       .traits = {.numbers_its_classes = true,
                  .has_label_fields = false,
                  .how_to_label = kLabelImages}},
  };
  return formats;
}

const Format& FormatOf(v1::Dataset::FileType type) {
  return *std::ranges::find(Formats(), type, &Format::type);
}

// As `file_type` has it.
std::string TypeNameOf(const Format& format) {
  return ShortName(*v1::Dataset::FileType_descriptor()->FindValueByNumber(format.type));
}

// What no format recognises is tried as TFRecords, whose error tells what the file starts with.
absl::StatusOr<const Format*> Recognize(const Input& input) {
  for (const Format& format : Formats()) {
    LADLE_ASSIGN_OR_RETURN(const bool is_recognized, format.recognizes(input));
    if (is_recognized) return &format;
  }
  return &FormatOf(v1::Dataset::FILE_TYPE_TFRECORD);
}

absl::Status WithLikelyFormat(const absl::Status& error, const Input& input) {
  if (!input.spec.has_file_type() || absl::IsUnavailable(error)) return error;
  const absl::StatusOr<const Format*> likely = Recognize(input);
  if (!likely.ok() || (*likely)->type == input.spec.file_type() ||
      !(*likely)->recognizes(input).value_or(false)) {
    return error;
  }
  return WithMessage(error,
                     absl::StrCat(error.message(), "; set file_type: ", TypeNameOf(**likely)));
}

absl::StatusOr<std::optional<LabelMap>> ReadLabelMap(const Input& input) {
  constexpr size_t kMaxBytes = 16 << 20;
  if (input.spec.decoder().label_map().empty()) return std::nullopt;
  const std::string path = ResolvePath(input.base, input.spec.decoder().label_map());
  LADLE_ASSIGN_OR_RETURN(const std::string text,
                         At("decoder.label_map", ReadTextFile(path, kMaxBytes)));
  return At(path, ParseLabelMap(text));
}

bool HaveSameFiles(const Reader* a, const Reader* b) {
  return a == nullptr || b == nullptr ? a == b
                                      : a->manifest().files_hash == b->manifest().files_hash;
}

absl::StatusOr<const Format*> ChooseFormat(const Input& input) {
  return input.spec.has_file_type() ? &FormatOf(input.spec.file_type()) : Recognize(input);
}

absl::Status CheckOwnSettings(const Format& format, const Input& input) {
  for (const OwnSetting* setting : kOwnSettings) {
    if (!setting->is_stated(input.spec) || std::ranges::count(format.takes, setting) > 0) continue;
    return Invalid(setting->name, " is for ", setting->meant_for, ", but ", input.paths[0],
                   " is read as ", TypeNameOf(format), "; remove it, or change input_path");
  }
  if (!kSubset.is_stated(input.spec) || input.IsFolder(input.paths[0])) return absl::OkStatus();
  return Invalid(kSubset.name, " is for ", kSubset.meant_for, "; remove it");
}

// The reader has at least one record.
ReaderOrError OpenReader(const Format& format, const Input& input) {
  ReaderOrError opened = format.open(input);
  if (!opened.ok()) {
    // In a folder of shards that Ladle reads, a stray file of another format is not the cause. Nor
    // are annotation files, when they are being read.
    const bool has_shards = format.check_names != nullptr && input.IsFolder(input.paths[0]);
    if (!has_shards && !format.traits.has_annotation_files)
      opened = WithUnreadFormat(opened.status(), input.paths[0], input.storage);
    return WithLikelyFormat(opened.status(), input);
  }
  const Manifest& manifest = (*opened)->manifest();
  if (manifest.num_records > 0) return opened;
  return absl::DataLossError(absl::StrCat(
      manifest.containers.at(0).name,
      manifest.shard_sizes.size() > 1 ? " and all other shards are" : " is", " empty"));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Dataset>> OpenDataset(
    const v1::Dataset& spec, const std::filesystem::path& base, const Storage& storage,
    const std::shared_ptr<const Dataset>& previous) {
  LADLE_ASSIGN_OR_RETURN(const Input input, Input::Of(spec, base, storage));
  LADLE_ASSIGN_OR_RETURN(std::optional<LabelMap> label_map, ReadLabelMap(input));
  const bool may_reuse = previous != nullptr && previous->schema.label_map == label_map &&
                         HasCurrentClasses(*previous, base);
  if (may_reuse && spec.mask_path().empty() && previous->reader->IsCurrent(input)) return previous;

  LADLE_ASSIGN_OR_RETURN(const Format* format, ChooseFormat(input));
  LADLE_RETURN_IF_ERROR(CheckOwnSettings(*format, input));
  LADLE_ASSIGN_OR_RETURN(std::unique_ptr<Reader> opened, OpenReader(*format, input));
  const Reader& reader = *opened;
  format = &FormatOf(reader.declarations().file_type.value_or(format->type));
  LADLE_ASSIGN_OR_RETURN(std::unique_ptr<Reader> masks, OpenMaskFiles(input, reader));
  if (may_reuse && HaveSameFiles(previous->reader.get(), &reader) &&
      HaveSameFiles(previous->mask_files.get(), masks.get()) &&
      previous->reader->declarations().class_names == reader.declarations().class_names) {
    return previous;
  }
  const Declarations& declared = reader.declarations();
  for (const std::string& note : declared.notes) LOG(INFO) << spec.input_path(0) << ": " << note;
  for (const std::string& warning : declared.warnings) {
    LOG(WARNING) << spec.input_path(0) << ": " << warning;
  }
  LADLE_ASSIGN_OR_RETURN(Schema schema, InferSchema(spec, reader));
  schema.label_map = std::move(label_map);
  LADLE_RETURN_IF_ERROR(NumberNamedClasses(input, format->traits, reader, schema));
  return std::make_shared<const Dataset>(spec, format->type, std::move(opened), std::move(schema),
                                         format->traits, std::move(masks));
}

absl::StatusOr<v1::Dataset::FileType> FileTypeOf(const v1::Dataset& spec,
                                                 const std::filesystem::path& base,
                                                 const Storage& storage) {
  if (spec.has_file_type()) return spec.file_type();
  LADLE_ASSIGN_OR_RETURN(const Input input, Input::Of(spec, base, storage));
  LADLE_ASSIGN_OR_RETURN(const Format* format, Recognize(input));
  return format->type;
}

absl::StatusOr<std::vector<std::string>> ExpandInputPath(const v1::Dataset& spec,
                                                         const std::filesystem::path& base,
                                                         const Storage& storage) {
  LADLE_ASSIGN_OR_RETURN(const Input input, Input::Of(spec, base, storage));
  const absl::StatusOr<const Format*> format = ChooseFormat(input);
  absl::Status names = format.status();
  if (format.ok() && (*format)->check_names != nullptr) names = (*format)->check_names(input);
  // Any other fault is in the list of paths too, and shows when that is opened.
  if (absl::IsDataLoss(names) || absl::IsUnavailable(names)) return names;
  return input.paths;
}

}  // namespace ladle
