#include "core/formats/files/file_reader.h"

#include <libdeflate.h>

#include <algorithm>

#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/mounts.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// More than are ever read at once.
constexpr size_t kMaxOpenFiles = 4096;

// Lists are usually sorted by class, so windows of long runs would each hold few classes. Runs of
// one file would cost every stream memory for each file.
std::vector<int64_t> RunSizes(int64_t files) {
  constexpr int64_t kMaxRuns = 1 << 17;
  const int64_t run = files / kMaxRuns + 1;
  std::vector<int64_t> sizes(files / run, run);
  if (files % run > 0) sizes.push_back(files % run);
  return sizes;
}

uint64_t DigestOf(const ImageFile& file) {
  return std::min(file.extent.bytes, kMaxRecordBytes) << 32 | file.extent.checksum;
}

}  // namespace

ReaderOrError FileReader::Open(ImageList list, const Input& input) {
  LADLE_ASSIGN_OR_RETURN(Indexed indexed, Index(std::move(list), input));
  return std::unique_ptr<Reader>(new FileReader(std::move(indexed)));
}

absl::StatusOr<FileReader::Indexed> FileReader::Index(ImageList list, const Input& input) {
  Storage storage = input.storage;
  // Each file is closed after its read, and must not cost a shard its descriptor.
  storage.descriptors = std::make_shared<DescriptorBudget>(kMaxOpenFiles);
  Cache::Key key = {
      .kind = "files1",
      .subject = absl::StrCat(AbsolutePath(input.paths.front()), "\n",
                              AbsolutePath(input.paths.back()), "\n", input.spec.split()),
      .version = ""};
  LADLE_RETURN_IF_ERROR(StatImages(list, storage.index_threads));
  LADLE_RETURN_IF_ERROR(ChecksumImages(list, key, storage));
  return Indexed{std::move(list), std::move(key), std::move(storage)};
}

FileReader::FileReader(Indexed indexed)
    : list_(std::move(indexed.list)),
      key_(std::move(indexed.key)),
      storage_(std::move(indexed.storage)),
      on_slow_mount_(!list_.files.empty() && IsOnSlowMount(list_.PathOf(list_.files[0]))) {
  uint64_t end = 0;
  uint64_t& records = manifest_.records_hash;
  uint64_t& files = manifest_.files_hash;
  offsets_.reserve(list_.files.size());
  for (const ImageFile& file : list_.files) {
    offsets_.push_back(std::exchange(end, end + std::min(file.extent.bytes, kMaxRecordBytes)));
    records = Scramble(records + DigestOf(file));
    records = Scramble(records + (file.label ? int64_t{*file.label} : INT64_MIN));
    files = Scramble(files + records + Hash(list_.PlaceOf(file) + file.version));
  }
  for (const ImageOrigin& origin : list_.origins) {
    if (origin.archive) files = Scramble(files + Hash(origin.archive->version()));
  }
  for (const OpenQuestion& question : list_.questions)
    files = Scramble(files + Hash(question.text));
  manifest_.num_records = std::ssize(list_.files);
  manifest_.shard_sizes = RunSizes(manifest_.num_records);
  manifest_.containers = {{key_.subject, end}};
  // Model Garden's configs state ImageNet's label key, so files answer to it.
  declarations_ = {.aliases = {{"image/class/label", std::string(kLabelKey)}},
                   .identity_key = std::string(kFileNameKey),
                   .class_names = list_.class_names,
                   .file_type = list_.file_type,
                   .apply_exif_orientation = true,
                   .notes = list_.notes,
                   .warnings = list_.warnings,
                   .questions = list_.questions};
}

Reader::Extent FileReader::ExtentOf(int64_t index) const {
  const ImageFile& file = list_.files[index];
  return {0, offsets_[index], file.extent.bytes, DigestOf(file)};
}

absl::StatusOr<const Record*> FileReader::Read(int64_t index, Wanted wanted,
                                               ReadBuffer& buffer) const {
  auto& record = buffer.Reuse<PlainRecord>();
  LADLE_RETURN_IF_ERROR(Fill(index, wanted, buffer, record));
  return &record;
}

void FileReader::AddClass(int32_t label, PlainRecord& record) const {
  record.AddInteger(kLabelKey, label);
  // A table's numbers need not lie within the list that names them.
  if (label >= 0 && label < std::ssize(list_.class_names)) {
    record.AddBytes(kClassNameKey, list_.class_names[label]);
  }
}

absl::Status FileReader::Fill(int64_t index, Wanted wanted, ReadBuffer& buffer,
                              PlainRecord& record) const {
  const ImageFile& file = list_.files[index];
  record.Clear();
  record.AddBytes(kFileNameKey, file.name);
  if (file.label) AddClass(*file.label, record);
  if (wanted == Wanted::kAllButImage) return absl::OkStatus();
  if (file.extent.bytes > kMaxRecordBytes) {
    return BadRecord(
        absl::StrCat("the file has ", file.extent.bytes, " bytes; the limit is ", kMaxRecordBytes));
  }
  const absl::Span<char> content = buffer.Reset(file.extent.bytes);
  LADLE_RETURN_IF_ERROR(ReadContent(file, content));
  record.AddBytes(kImageKey, {content.data(), content.size()});
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const File>> FileReader::OpenLoose(const ImageFile& file) const {
  if (!on_slow_mount_) return list_.Open(file, storage_);
  return Fetched(
      OpenedByEachRead({list_.PathOf(file), file.extent.bytes, file.version}, storage_.descriptors),
      storage_);
}

absl::Status FileReader::ReadContent(const ImageFile& file, absl::Span<char> content) const {
  if (const auto& archive = list_.origins[file.origin].archive) {
    return archive->Read(file.extent, {content.data(), content.size()});
  }
  const auto opened = OpenLoose(file);
  const absl::StatusOr<size_t> count =
      opened.ok() ? (*opened)->ReadAt(0, content) : opened.status();
  if (absl::IsUnavailable(count.status())) return count.status();
  // The file was there when it was listed, so even a missing one is a loss of data.
  if (!count.ok()) return absl::DataLossError(count.status().message());
  if ((*opened)->size() == *count && *count == content.size() &&
      libdeflate_crc32(0, content.data(), *count) == file.extent.checksum) {
    return absl::OkStatus();
  }
  // On a file system with coarse times, the cached checksum could otherwise outlive a restart.
  if (on_slow_mount_ || VersionToKeep(list_.PathOf(file), (*opened)->version()) == file.version) {
    storage_.cache.Remove(key_);
  }
  return FileChanged();
}

void FileReader::Prefetch(int64_t index) const {
  const ImageFile& file = list_.files[index];
  if (file.extent.bytes > kMaxRecordBytes) return;
  if (const auto& archive = list_.origins[file.origin].archive) {
    archive->Prefetch(file.extent);
  } else if (const auto opened = OpenLoose(file); opened.ok()) {
    (*opened)->Prefetch(0, file.extent.bytes);
  }
}

}  // namespace ladle
