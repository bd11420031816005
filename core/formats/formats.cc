#include "core/formats/formats.h"

#include <algorithm>

#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/data/class_scan.h"
#include "core/data/file_marks.h"
#include "core/data/shard_checks.h"
#include "core/data/shard_folder.h"
#include "core/formats/array_record/array_record_reader.h"
#include "core/formats/files/file_reader.h"
#include "core/formats/files/image_folder.h"
#include "core/formats/parquet/parquet_folder.h"
#include "core/formats/parquet/parquet_reader.h"
#include "core/formats/table/tables.h"
#include "core/formats/tfrecord/tfrecord_reader.h"
#include "core/formats/webdataset/tar_folder.h"
#include "core/formats/webdataset/webdataset_reader.h"
#include "core/storage/paths.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

// Fails with DATA_LOSS if the names of the files that would be read show a gap, a stale set or a
// copy.
using NameCheck = absl::Status (*)(const Input&);

struct Format {
  v1::Dataset::FileType type;
  // Goes by a definite mark, and fails only with errors of storage.
  absl::StatusOr<bool> (*recognizes)(const Input&);
  ReaderOrError (*open)(const Input&);
  // Null for a format without shards, which takes whatever it finds in a folder.
  NameCheck check_names = nullptr;
  // Whether it takes `image_path` and `label_columns`.
  bool has_columns = false;
  FormatTraits traits = {};
};

absl::Status CheckAllNames(const Input& input) { return CheckShardNames(input.paths, input); }

constexpr std::string_view kLabelImages =
    "give each class a folder, or list the images and their classes in a map file";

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
       .traits = {.box_format = v1::BOX_FORMAT_NORMALIZED_YXYX,
                  .stores_fields_with_image = true}},
      {.type = v1::Dataset::FILE_TYPE_TFRECORD,
       .recognizes = AreTfRecords,
       .open = OpenTfRecords,
       .check_names = [](const Input& in) { return FindShards(in, kTfRecordExtensions).status(); },
       .traits = {.box_format = v1::BOX_FORMAT_NORMALIZED_YXYX,
                  .stores_fields_with_image = true}},
      // This comes before Parquet, since img2dataset writes a Parquet file beside each tar.
      {.type = v1::Dataset::FILE_TYPE_WEBDATASET,
       .recognizes = AreWebDatasetTars,
       .open = OpenWebDataset,
       .check_names = [](const Input& in) { return FindTars(in).status(); },
       .traits = {.stores_fields_with_image = true}},
      {.type = v1::Dataset::FILE_TYPE_PARQUET,
       .recognizes = AreParquetFiles,
       .open = OpenParquetFiles,
       .check_names = [](const Input& in) { return FindParquetFiles(in).status(); }},
      {.type = v1::Dataset::FILE_TYPE_TABLE,
       .recognizes = AreTables,
       .open = OpenTables,
       .check_names = CheckAllNames,
       .has_columns = true,
       .traits = {.numbers_its_classes = true}},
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
       .has_columns = true,
       .traits = {.numbers_its_classes = true,
                  .has_label_fields = false,
                  .how_to_label = kLabelImages}},
  };
  return formats;
}

const Format& FormatOf(v1::Dataset::FileType type) {
  return *std::ranges::find(Formats(), type, &Format::type);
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
  const std::string name = absl::AsciiStrToLower(
      absl::StripPrefix(v1::Dataset::FileType_Name((*likely)->type), "FILE_TYPE_"));
  return WithMessage(error, absl::StrCat(error.message(), "; set file_type: ", name));
}

absl::StatusOr<std::optional<LabelMap>> ReadLabelMap(const Input& input) {
  constexpr size_t kMaxBytes = 16 << 20;
  if (input.spec.decoder().label_map().empty()) return std::nullopt;
  const std::string path = ResolvePath(input.base, input.spec.decoder().label_map());
  LADLE_ASSIGN_OR_RETURN(const std::string text,
                         At("decoder.label_map", ReadTextFile(path, kMaxBytes)));
  return At(path, ParseLabelMap(text));
}

absl::StatusOr<const Format*> ChooseFormat(const Input& input) {
  return input.spec.has_file_type() ? &FormatOf(input.spec.file_type()) : Recognize(input);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Dataset>> OpenDataset(
    const v1::Dataset& spec, const std::filesystem::path& base, const Storage& storage,
    const std::shared_ptr<const Dataset>& previous) {
  LADLE_ASSIGN_OR_RETURN(const Input input, Input::Of(spec, base, storage));
  LADLE_ASSIGN_OR_RETURN(std::optional<LabelMap> label_map, ReadLabelMap(input));
  const bool may_reuse = previous != nullptr && previous->schema.label_map == label_map &&
                         HasCurrentClasses(*previous, base);
  if (may_reuse && previous->reader->IsCurrent(input)) return previous;

  LADLE_ASSIGN_OR_RETURN(const Format* format, ChooseFormat(input));
  if (!format->has_columns && (!spec.image_path().empty() || !spec.label_columns().empty())) {
    return Invalid(spec.image_path().empty() ? "label_columns" : "image_path",
                   " is for tables, and ", input.paths[0],
                   " is not read as one; remove it, or set input_path to the table");
  }
  if (!spec.subset().empty() &&
      (!input.IsFolder(input.paths[0]) ||
       (format->open != OpenParquetFiles && format->open != OpenWebDataset))) {
    return Invalid("subset is for a folder of Parquet files or tars with a README.md; remove it");
  }
  ReaderOrError opened = format->open(input);
  if (!opened.ok() && format->open == OpenParquetFiles && AreParquetTables(input)) {
    format = &FormatOf(v1::Dataset::FILE_TYPE_TABLE);
    opened = format->open(input);
  }
  if (!opened.ok()) {
    // In a folder of shards that Ladle reads, a stray file of another format is not the cause.
    const bool has_shards = format->check_names != nullptr && input.IsFolder(input.paths[0]);
    if (!has_shards) opened = WithUnreadFormat(opened.status(), input.paths[0], storage);
    return WithLikelyFormat(opened.status(), input);
  }
  const Reader& reader = **opened;
  if (reader.manifest().num_records == 0) {
    const bool several = reader.manifest().shard_sizes.size() > 1;
    return absl::DataLossError(absl::StrCat(reader.manifest().containers.at(0).name,
                                            several ? " and all other shards are" : " is",
                                            " empty"));
  }
  // Class folders stay what they are, whatever table lies beside them.
  if (const auto* files = dynamic_cast<const FileReader*>(&reader); files && files->is_tree()) {
    format = &FormatOf(v1::Dataset::FILE_TYPE_IMAGE_FOLDER);
  }
  if (may_reuse && previous->reader->manifest().files_hash == reader.manifest().files_hash &&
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
  return std::make_shared<const Dataset>(spec, format->type, *std::move(opened), std::move(schema),
                                         format->traits);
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
