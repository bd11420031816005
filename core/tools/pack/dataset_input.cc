#include "core/tools/pack/dataset_input.h"

#include <algorithm>

#include "absl/log/log.h"
#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "core/data/file_marks.h"
#include "core/data/mask_keys.h"
#include "core/data/record_scan.h"
#include "core/data/stored_classes.h"
#include "core/formats/formats.h"
#include "core/images/image_loader.h"
#include "core/labels/record_names.h"
#include "core/pipeline/open_questions.h"
#include "core/storage/glob.h"
#include "core/storage/listing.h"
#include "core/targets/objects/drawn_image.h"
#include "core/targets/segmentation/stored_masks.h"
#include "core/tools/pack/convert.h"
#include "core/tools/pack/label_names.h"
#include "core/tools/pack/pack_mask.h"
#include "core/tools/pack/pack_objects.h"

namespace ladle {
namespace {

using Names = std::vector<std::string>;

// This command takes a map file under any name. No shard starts like text.
absl::StatusOr<v1::Dataset::FileType> ChooseFileType(const v1::Dataset& spec,
                                                     const Storage& storage) {
  LADLE_ASSIGN_OR_RETURN(const Names paths, ExpandPaths({spec.input_path(0)}, ""));
  if (!IsFolder(spec.input_path(0)) && std::ranges::any_of(paths, IsFolder) &&
      !std::ranges::all_of(paths, HasImageExtension)) {
    return Invalid(spec.input_path(0), ": matches folders; name the one folder above the classes");
  }
  LADLE_ASSIGN_OR_RETURN(const v1::Dataset::FileType type, FileTypeOf(spec, "", storage));
  if (spec.has_file_type() || type != v1::Dataset::FILE_TYPE_TFRECORD || IsFolder(paths[0])) {
    return type;
  }
  LADLE_ASSIGN_OR_RETURN(const std::string start, StartOf(paths[0], storage));
  const bool is_text = std::ranges::none_of(start, [](uint8_t byte) { return byte < '\t'; });
  return is_text && !start.empty() ? v1::Dataset::FILE_TYPE_MAP_FILE : type;
}

// A CSV or TSV that needs no setting is packed as a map file is, with only its images and labels,
// so that it always gives the same shards.
bool IsPlainList(const v1::Dataset& spec, v1::Dataset::FileType type) {
  const std::string extension = ExtensionOf(spec.input_path(0));
  return type == v1::Dataset::FILE_TYPE_TABLE && !IsFolder(spec.input_path(0)) &&
         extension != "jsonl" && extension != "ndjson" && !spec.has_file_type() &&
         spec.image_path().empty() && spec.label_field_key().empty() &&
         spec.label_columns().empty() && !spec.has_decoder();
}

// Packed shards are taken to count their classes from 0, so they must.
absl::Status CheckLabelOffset(const Dataset& dataset) {
  const v1::Dataset& spec = dataset.spec;
  const Schema& schema = dataset.schema;
  if (!spec.has_label_offset() && schema.label_key == packed_keys::kLabel &&
      schema.class_names.empty() && dataset.reader->declarations().has_other_labels) {
    return Invalid(
        "shards with the key ", Quoted(schema.label_key), " often count classes from ",
        "1, and packed ones count from 0; give --settings '{label_offset: -1}' if these ",
        "count from 1, or '{label_offset: 0}' if from 0");
  }
  const bool has_probabilities = spec.has_probabilities_field_key()
                                     ? !spec.probabilities_field_key().empty()
                                     : schema.fields.contains("probabilities");
  if (spec.label_offset() != 0 && has_probabilities) {
    return Invalid("label_offset would shift the labels but not the teacher's probabilities; pack ",
                   "with label_offset: 0, and state the offset where the shards are read");
  }
  return absl::OkStatus();
}

class DatasetInput final : public PackInput {
 public:
  DatasetInput(std::shared_ptr<const Dataset> dataset, bool keep_formats, bool keep_fields)
      : dataset_(std::move(dataset)),
        names_(*dataset_),
        objects_(*dataset_),
        spec_(dataset_->spec),
        keep_formats_(keep_formats),
        keep_fields_(keep_fields) {
    // ConvertObjects() turns the boxes to the image as it is served, which settles their way up.
    if (IsDrawnUpright(*dataset_).has_value()) {
      spec_.set_apply_exif_orientation(dataset_->schema.image_settings.apply_exif_orientation);
    }
  }

  absl::Status NumberClasses(const Names& wanted) {
    const Names& own = dataset_->schema.class_names;
    const int64_t offset = dataset_->spec.label_offset();
    if (converts_objects()) {
      LADLE_RETURN_IF_ERROR(objects_.CheckIsSettled());
      if (dataset_->schema.label_key.empty()) return NameClassesOfObjects(wanted);
    }
    if (own.empty()) return absl::OkStatus();
    if (offset > 0) {
      return Invalid("label_offset would leave the first classes without a name; give --classes ",
                     "in its place");
    }
    class_names_.assign(own.begin() + std::min(-offset, std::ssize(own)), own.end());
    if (wanted.empty() || wanted == class_names_) return absl::OkStatus();
    std::map<std::string, int64_t> numbers;
    for (const std::string& name : class_names_) numbers.emplace(name, 0);
    LADLE_RETURN_IF_ERROR(At(dataset_->spec.input_path(0), NumberNamesAs(numbers, wanted)));
    for (const std::string& name : class_names_) renumbered_.push_back(numbers.at(name));
    class_names_ = wanted;
    return absl::OkStatus();
  }

  absl::Status FindMasks() {
    if (!IsForSegmentation(*dataset_)) return absl::OkStatus();
    LADLE_ASSIGN_OR_RETURN(mask_key_, MaskKeyOf(*dataset_));
    return CheckMasksCanBePacked(*dataset_);
  }

  // Only JSON members may give a field different kinds. Bad records come up again later.
  absl::Status LearnKindsOfJson(int threads) {
    if (dataset_->file_type != v1::Dataset::FILE_TYPE_WEBDATASET) return absl::OkStatus();
    absl::Mutex mu;
    const auto note = [&](int64_t, const Record& record) {
      const absl::MutexLock lock(mu);
      return kinds_.Note(record);
    };
    return ScanFields(*dataset_->reader, threads, note).status();
  }

  int64_t num_images() const override { return dataset_->num_records(); }
  int64_t total_bytes() const override {
    int64_t bytes = 0;
    // A copy takes about a third of a byte for each pixel.
    const uint64_t side = dataset_->spec.max_side();
    const uint64_t most = side > 0 ? side * side / 3 : UINT64_MAX;
    for (int64_t i = 0; i < num_images(); ++i) {
      bytes += std::min(dataset_->reader->ExtentOf(i).bytes, most);
    }
    return bytes;
  }
  const Names& class_names() const override { return class_names_; }

  absl::StatusOr<PackedImage> Read(int64_t image) const override {
    absl::StatusOr<PackedImage> packed = Convert(image);
    return packed.ok() ? std::move(packed) : At(dataset_->reader->Place(image), packed.status());
  }
  void Prefetch(int64_t image) const override {
    dataset_->reader->Prefetch(image);
    if (dataset_->mask_files != nullptr) dataset_->mask_files->Prefetch(image);
  }

 private:
  bool converts_objects() const {
    return objects_.is_told() || IsDrawnUpright(*dataset_).has_value();
  }

  absl::Status NameClassesOfObjects(const Names& wanted) {
    // The list would pass for that of the masks' classes, which start with the background.
    if (IsForSegmentation(*dataset_)) return absl::OkStatus();
    class_names_ = objects_.NamesAfterOffset();
    // A list of classes has no blank lines.
    for (size_t i = 0; i < class_names_.size(); ++i) {
      if (class_names_[i].empty()) class_names_[i] = absl::StrCat(i);
    }
    if (wanted.empty() || class_names_.empty() || wanted == class_names_) return absl::OkStatus();
    return Invalid(
        "--classes does not renumber objects; give the list as classes_from in --settings");
  }

  absl::StatusOr<int64_t> ClassOf(int64_t stored) const {
    // A negative label marks a record that has none.
    if (stored < 0) return stored;
    const int64_t label = std::min<int64_t>(stored, INT64_MAX / 2) + dataset_->spec.label_offset();
    if (label < 0) return Invalid("label_offset makes its label ", label);
    if (renumbered_.empty()) return label;
    if (label < std::ssize(renumbered_)) return renumbered_[label];
    return Invalid("its label, ", stored, ", has no name by which to find it in --classes");
  }

  absl::StatusOr<PackedImage> Convert(int64_t image) const {
    thread_local ReadBuffer buffer;
    const Schema& schema = dataset_->schema;
    const Reader& reader = *dataset_->reader;
    LADLE_ASSIGN_OR_RETURN(const Record* record, reader.Read(image, Wanted::kAllFields, buffer));
    if (converts_objects()) {
      thread_local PlainRecord converted;
      LADLE_RETURN_IF_ERROR(ConvertObjects(objects_, *record, converted));
      record = &converted;
    }
    LADLE_ASSIGN_OR_RETURN(auto labels, StoredClasses(*dataset_, *record));
    for (size_t i = 0; labels && i < labels->size(); ++i) {
      LADLE_ASSIGN_OR_RETURN((*labels)[i], ClassOf((*labels)[i]));
    }
    std::string_view name = names_.Of(*record);
    if (name.empty()) name = record->Bytes(packed_keys::kName).value_or("");
    LADLE_ASSIGN_OR_RETURN(
        PackedImage packed,
        ConvertImage(*record, {spec_, schema.image_settings, schema.image_key, keep_formats_},
                     name));
    packed.labels = std::move(labels);
    if (mask_key_) LADLE_RETURN_IF_ERROR(PackMask(*dataset_, *mask_key_, image, *record, packed));
    if (!keep_fields_) return packed;
    LADLE_RETURN_IF_ERROR(
        mask_key_ ? CopyOtherFields(*record, schema.label_key,
                                    {schema.image_key, *mask_key_, kMaskKey}, kinds_, packed)
                  : CopyOtherFields(*record, schema.label_key, {schema.image_key}, kinds_, packed));
    return packed;
  }

  const std::shared_ptr<const Dataset> dataset_;
  const RecordNames names_;
  const ObjectLayout objects_;
  // The settings for the images of the records that are packed.
  v1::Dataset spec_;
  const bool keep_formats_;
  const bool keep_fields_;
  Names class_names_;
  // By the dataset's own class. Empty if each keeps its number.
  std::vector<int64_t> renumbered_;
  FieldKinds kinds_;
  // Set if the records have masks of classes, as MaskKeyOf() gives it.
  std::optional<std::string> mask_key_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PackInput>> OpenDatasetInput(v1::Dataset spec,
                                                            const WantedClasses& classes,
                                                            const Storage& storage,
                                                            bool keep_formats) {
  LADLE_ASSIGN_OR_RETURN(const v1::Dataset::FileType type, ChooseFileType(spec, storage));
  const bool keep_fields = !IsPlainList(spec, type);
  LOG_IF(WARNING, !keep_fields) << "packing only the table's images and labels; to keep its other "
                                   "columns too, give --settings '{file_type: table}'";
  // A stated type would switch off a format's doubts about files that it only recognised.
  if (type == v1::Dataset::FILE_TYPE_MAP_FILE) spec.set_file_type(type);
  if (type == v1::Dataset::FILE_TYPE_IMAGE_FOLDER && IsFolder(spec.input_path(0)) &&
      !classes.path.empty()) {
    spec.set_classes_from(classes.path);
  }
  LADLE_ASSIGN_OR_RETURN(std::shared_ptr<const Dataset> dataset, OpenDataset(spec, "", storage));
  LADLE_RETURN_IF_ERROR(CheckNoQuestionIsOpen(*dataset));
  // Images that a server would refuse as nearly black must not be packed that way either.
  LADLE_RETURN_IF_ERROR(ImageLoader::Create(dataset, storage).status());
  LADLE_RETURN_IF_ERROR(CheckLabelOffset(*dataset));
  auto input = std::make_unique<DatasetInput>(std::move(dataset), keep_formats, keep_fields);
  LADLE_RETURN_IF_ERROR(input->NumberClasses(classes.names));
  LADLE_RETURN_IF_ERROR(input->FindMasks());
  LADLE_RETURN_IF_ERROR(input->LearnKindsOfJson(storage.index_threads));
  return input;
}

}  // namespace ladle
