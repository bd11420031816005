#include "core/formats/parquet/parquet_reader.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/data/label_column.h"
#include "core/data/mask_keys.h"
#include "core/data/shard_reader.h"
#include "core/formats/parquet/column_roles.h"
#include "core/formats/parquet/parquet_record.h"
#include "core/storage/cache/block_cache.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// Without the cache, an image costs the decompression of its whole page. If that page holds more
// than this besides the image, it is worth a note, or else so slow that it is refused.
constexpr uint64_t kNotedPageBytes = 256 << 10;
constexpr uint64_t kMaxUncachedPageBytes = 4 << 20;

// A shard's facts.
enum Fact {
  // Its HashOfValues(), or the hash of its version if it has sections.
  kValues,
  // Its part of the `records_hash`, which covers only the size and the ends of the values in place.
  kHash,
  // The size of its cells, if they are not in memory.
  kCachedCellBytes,
  // The most that has to be decompressed for an image besides that image.
  kWastedBytes,
  // The BitOf() each column that may have a value in some row.
  kFilledColumns,
};

uint64_t BitOf(size_t column) { return uint64_t{1} << column % 64; }

uint64_t FilledColumns(const ParquetShard& shard, const ParquetIndex& index) {
  if (index.cells.size() != index.group_starts.back()) return UINT64_MAX;
  uint64_t filled = 0;
  std::string_view cells = index.cells;
  do {
    for (size_t i = 0; i < shard.columns.size(); ++i) {
      const ParquetShard::Column& column = shard.columns[i];
      const std::optional<std::string_view> cell =
          column.is_in_place ? std::optional<std::string_view>("") : TakeCell(cells);
      if (cell && !(column.is_class_label && IsMinusOne(*cell))) filled |= BitOf(i);
    }
  } while (!cells.empty() && cells.size() < index.cells.size());
  return filled;
}

uint64_t MostWastedBytes(const ValuePlaces& places) {
  uint64_t wasted = 0;
  for (const RecordEntry& entry : places.entries) {
    const PagePiece& piece = PieceAt(places.pieces, entry.offset);
    if (piece.is_whole_page()) wasted = std::max<uint64_t>(wasted, piece.bytes - entry.length);
  }
  return wasted;
}

// Fills in what depends on the images, if those are in place.
void DescribeImages(const File& stored, const ParquetIndex& index, IndexedShard& indexed) {
  indexed.identity = index.hash_of_images;
  if (!index.sections.empty()) {
    indexed.bytes = std::max(stored.size(), index.sections.back().image_offset);
    return;
  }
  const ValuePlaces& places = index.columns[index.image_column].places;
  indexed.bytes = places.pieces.empty() ? stored.size() : places.pieces.back().end();
  indexed.is_unpacked = std::ranges::any_of(places.pieces, &PagePiece::is_whole_page);
  if (indexed.is_unpacked) indexed.traits.facts[kWastedBytes] = MostWastedBytes(places);
}

// The ShardSet's entries are of the rows' cells, and this has the rest. Each file is filled in when
// the set loads its shard.
class ParquetFiles {
 public:
  ParquetFiles(size_t count, const Input& input)
      : image_key_(input.spec.image_field_key()),
        storage_(input.storage),
        shared_indexes_(SharedIfAny(storage_.cache)),
        files_(count) {}

  const Storage& storage() const { return storage_; }
  const ParquetShard& operator[](size_t file) const { return files_[file]; }

  // Of a file of that ShardTraits::kind.
  const HubFeatures& FeaturesOf(uint64_t kind) {
    const absl::MutexLock lock(mu_);
    return features_.at(kind);
  }

  absl::StatusOr<IndexedShard> Load(int file, const StoredShard& stored, uint64_t dataset_bytes) {
    LADLE_ASSIGN_OR_RETURN(ParquetIndex index,
                           IndexParquet(stored, image_key_, dataset_bytes, storage_));
    IndexedShard indexed = {.file = OpenCells(stored, index, storage_),
                            .index_key = ParquetIndexKey(*stored.direct, image_key_)};
    LADLE_ASSIGN_OR_RETURN(indexed.traits.kind, NoteKind(index));
    const HubFeatures& features = FeaturesOf(indexed.traits.kind);

    ParquetShard& shard = files_[file] = {};
    shard.image_column = index.image_column;
    shard.columns.reserve(index.columns.size());
    for (const ParquetIndex::Column& found : index.columns) {
      shard.columns.push_back({found, features.classes.contains(found.key), found.is_in_place});
    }
    const bool has_many_sections = dataset_bytes / kBlockBytes > kMaxLocalIndexes;
    shard.values = std::make_unique<ValueFinder>(
        stored, index, image_key_, has_many_sections ? shared_indexes_ : stored.indexes, storage_);

    LADLE_ASSIGN_OR_RETURN(indexed.traits.facts[kValues], index.sections.empty()
                                                              ? shard.values->HashOfValues()
                                                              : Hash(stored.direct->version()));
    indexed.traits.facts[kHash] = Scramble(index.hash_of_images) + index.hash_of_the_rest;
    indexed.traits.facts[kCachedCellBytes] = index.group_starts.back() - index.cells.size();
    indexed.traits.facts[kFilledColumns] = FilledColumns(shard, index);
    if (shard.image().is_in_place) DescribeImages(*stored.direct, index, indexed);
    indexed.entries = std::move(index.row_entries);
    return indexed;
  }

 private:
  // Thousands of files may each list the same thousands of classes, which are kept once.
  absl::StatusOr<uint64_t> NoteKind(const ParquetIndex& index) {
    uint64_t kind = Hash(index.hugging_face) + index.image_column;
    for (const ParquetColumn& column : index.columns) {
      kind = Scramble(kind + Hash(column.key));
      kind = Scramble(kind + Hash(BytesOfItems(std::vector{column.traits})));
    }
    const absl::MutexLock lock(mu_);
    if (features_.contains(kind)) return kind;
    const std::vector<ParquetColumn> columns(index.columns.begin(), index.columns.end());
    LADLE_ASSIGN_OR_RETURN(HubFeatures features, HubFeatures::Parse(index.hugging_face, columns));
    features_.emplace(kind, std::move(features));
    return kind;
  }

  const std::string image_key_;
  const Storage storage_;
  const Cache shared_indexes_;
  std::vector<ParquetShard> files_;
  absl::Mutex mu_;
  std::map<uint64_t, HubFeatures> features_ ABSL_GUARDED_BY(mu_);
};

class ParquetReader final : public ShardReader, public LabelColumn {
 public:
  static ReaderOrError Open(const Input& input, const Split& split) {
    auto files = std::make_shared<ParquetFiles>(split.shards.size(), input);
    const ShardFormat format = {.name = "parquet\n" + input.spec.image_field_key(),
                                .index = std::bind_front(&ParquetFiles::Load, files)};
    const auto is_parquet = [](std::string_view start) { return start.starts_with(kParquetMark); };
    LADLE_ASSIGN_OR_RETURN(ShardSet shards,
                           OpenSplit(input, split, format, is_parquet, Shortcut()));
    std::unique_ptr<ParquetReader> reader(new ParquetReader(std::move(shards), std::move(files)));
    reader->mask_key_ = input.spec.mask_field_key();
    reader->manifest_.records_hash = reader->shards_.HashOfFact(kHash);
    LADLE_RETURN_IF_ERROR(reader->CheckCache(input.storage.cache));
    LADLE_RETURN_IF_ERROR(reader->Declare(input.spec));
    LADLE_RETURN_IF_ERROR(reader->FindFirstLabel());
    LADLE_RETURN_IF_ERROR(reader->CheckFirstSection());
    if (reader->manifest_.hash_by_method.empty()) {
      LADLE_ASSIGN_OR_RETURN(reader->manifest_.hash_by_method, reader->HashOfRecords());
    }
    return reader;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted wanted,
                                     ReadBuffer& buffer) const override {
    auto& record = buffer.Reuse<ParquetRecord>();
    LADLE_ASSIGN_OR_RETURN(const std::string_view cells,
                           shards_.ReadByCrc32c(index, record.room_for_cells()));
    const auto [file, row] = Find(index);
    record.Reset(file, row, cells);
    if (wanted == Wanted::kAllButImage || !file.image().is_in_place) return &record;
    LADLE_ASSIGN_OR_RETURN(const ValueFinder::Value image,
                           file.values->Find(row, file.image_column));
    if (IsNull(image.entry)) {
      return BadRecord(absl::StrCat("the image in column ", Quoted(file.image().key), " is null"));
    }
    const absl::Span<char> bytes = buffer.Reset(image.entry.length);
    absl::Status read = ReadExactly(*image.among->pages, image.entry.offset, bytes);
    if (!read.ok() && read != FileChanged()) return read;
    if (!read.ok() || crc32c::Crc32c(bytes.data(), bytes.size()) != image.entry.checksum) {
      return shards_.Changed(index);
    }
    record.SetImage({bytes.data(), bytes.size()});
    return &record;
  }

  void Prefetch(int64_t index) const override {
    if (!shards_.Load(shards_.ShardOf(index)).ok()) return;
    shards_.Prefetch(index);
    const auto [file, row] = Find(index);
    for (size_t i = 0; i < file.columns.size(); ++i) {
      const ParquetShard::Column& column = file.columns[i];
      if (!column.is_in_place || (i != file.image_column && !IsMask(column.key))) continue;
      // A length of 0 would mean all the rest of the file to the kernel.
      if (const auto value = file.values->Find(row, i); value.ok() && value->entry.length > 0) {
        value->among->pages->Prefetch(value->entry.offset, value->entry.length);
      }
    }
  }

  Extent ExtentOf(int64_t index) const override {
    const int file = shards_.ShardOf(index);
    if (!shards_.Load(file).ok()) return {file};
    if (!(*files_)[file].image().is_in_place) return shards_.ExtentOf(index);
    const absl::StatusOr<ValueFinder::Value> image = ImageOf(index);
    if (!image.ok()) return {file};
    const RecordEntry& entry = image->entry;
    return {file, image->image_offset + entry.offset, entry.length, entry.digest()};
  }

  // An image in a compressed page has no offset of its own, so this gives that of its piece.
  Location Locate(int64_t index) const override {
    Location at = shards_.Locate(index);
    at.byte_offset = 0;
    if (!shards_.IsLoaded(shards_.ShardOf(index))) return at;
    const auto [file, row] = Find(index);
    if (!file.image().is_in_place || !file.values->IsLoaded(row)) return at;
    const ValueFinder::Value image = *ImageOf(index);
    const Kept<PagePiece>& pieces = image.among->pieces;
    at.byte_offset =
        pieces.empty() ? image.entry.offset : PieceAt(pieces, image.entry.offset).stored_offset;
    return at;
  }

  // The error of a section that does not load has its own byte offset.
  std::string Place(int64_t index) const override {
    const Location at = Locate(index);
    const auto [file, row] = Find(index);
    if (shards_.IsLoaded(shards_.ShardOf(index)) && file.values->IsLoaded(row)) return PlaceOf(at);
    return absl::StrCat(at.file, ", record ", at.record_in_file);
  }

  absl::Status IndexTheRest() const override {
    const auto claim_of = [&](int64_t file) { return PathOf(file) + "\nsections"; };
    const auto attempt = [&](int64_t file, MayRead may_read) -> absl::StatusOr<bool> {
      LADLE_RETURN_IF_ERROR(At(PathOf(file), shards_.Load(static_cast<int>(file))));
      const absl::Status indexed = (*files_)[file].values->IndexAll(may_read);
      if (indexed == NotIndexed()) return false;
      LADLE_RETURN_IF_ERROR(At(PathOf(file), indexed));
      return true;
    };
    const Storage& storage = files_->storage();
    return ShareWork(storage, ThreadsFor(shards_.paths(), storage), std::ssize(shards_.paths()),
                     claim_of, attempt);
  }

  int64_t first_labeled() const override { return first_labeled_; }

  bool IsCurrent(const Input& input) const override {
    const absl::StatusOr<Split> split = FindParquetFiles(input);
    if (!split.ok()) return false;
    const absl::StatusOr<uint64_t> files = ShardSet::FilesHashNow(split->shards, input.storage);
    return files.ok() && *files == manifest_.files_hash;
  }

 private:
  ParquetReader(ShardSet shards, std::shared_ptr<ParquetFiles> files)
      : ShardReader(std::move(shards)), files_(std::move(files)) {}

  // Saved runs hold this, so it can never change.
  absl::StatusOr<std::string> HashOfRecords() const override {
    LADLE_ASSIGN_OR_RETURN(const uint64_t values, HashOfValues());
    return "values:" + HashAsText(Scramble(manifest_.records_hash) + values);
  }

  absl::StatusOr<uint64_t> HashOfValues() const {
    // Only files in a bucket have sections.
    if (std::ranges::none_of(shards_.paths(), IsBucketPath)) return shards_.HashOfFact(kValues);
    const Storage& storage = files_->storage();
    const Cache::Key key = {
        .kind = "index1",
        .subject = absl::StrCat("values1\n", PathOf(0), "\n", (*files_)[0].image().key),
        .version = absl::StrCat(manifest_.files_hash)};
    uint64_t hash = 0;
    if (absl::SimpleAtoi(storage.cache.Load(key).value_or(""), &hash)) return hash;
    if (!storage.cache.shared_folder().empty()) LADLE_RETURN_IF_ERROR(IndexTheRest());
    std::vector<uint64_t> by_file(shards_.paths().size());
    const auto hash_file = [&](int64_t i) -> absl::Status {
      LADLE_RETURN_IF_ERROR(At(PathOf(i), shards_.Load(static_cast<int>(i))));
      LADLE_ASSIGN_OR_RETURN(by_file[i], At(PathOf(i), (*files_)[i].values->HashOfValues()));
      return absl::OkStatus();
    };
    LADLE_RETURN_IF_ERROR(
        InParallel(std::ssize(by_file), ThreadsFor(shards_.paths(), storage), hash_file));
    hash = shards_.HashOfEach(by_file);
    storage.cache.Store(key, absl::StrCat(hash));
    return hash;
  }

  bool IsMask(std::string_view key) const {
    return mask_key_.empty() ? std::ranges::count(kUsualMaskKeys, key) > 0 : key == mask_key_;
  }

  // A record's file, which must be loaded, and its row there.
  std::pair<const ParquetShard&, int64_t> Find(int64_t index) const {
    const int file = shards_.ShardOf(index);
    return {(*files_)[file], index - shards_.FirstRecordOf(file)};
  }

  // Only for a record whose image is in place. Its file must be loaded.
  absl::StatusOr<ValueFinder::Value> ImageOf(int64_t index) const {
    const auto [file, row] = Find(index);
    return file.values->Find(row, file.image_column);
  }

  // Files that only name their images have to fail here, to be tried as a table.
  absl::Status CheckFirstSection() const {
    if (manifest_.num_records == 0) return absl::OkStatus();
    const int file = shards_.ShardOf(0);
    LADLE_RETURN_IF_ERROR(At(PathOf(file), shards_.Load(file)));
    if (!(*files_)[file].image().is_in_place) return absl::OkStatus();
    return At(PathOf(file), ImageOf(0).status());
  }

  const std::string& PathOf(size_t file) const { return shards_.paths()[file]; }

  absl::Status CheckCache(const Cache& cache) {
    const std::vector<ShardSet::Summary>& files = shards_.summaries();
    uint64_t cell_bytes = 0;
    for (const ShardSet::Summary& file : files) cell_bytes += file.traits.facts[kCachedCellBytes];
    if (cell_bytes > cache.space()->RoomForBlocks()) {
      return absl::FailedPreconditionError(absl::StrCat(
          PathOf(0), ": the dataset's columns of text, numbers and lists take ",
          (cell_bytes >> 20U) + 1, " MiB, which is too much for memory and more than the cache ",
          "has room for; give the server a --cache-dir with a larger --cache-bytes"));
    }
    const auto wasted = [](const ShardSet::Summary& file) {
      return file.traits.facts[kWastedBytes];
    };
    const auto worst = std::ranges::max_element(files, {}, wasted);
    if (wasted(*worst) <= kNotedPageBytes || cache.blocks()->HoldsEverything()) {
      return absl::OkStatus();
    }
    const std::string message = absl::StrCat(
        PathOf(worst - files.begin()), ": an image can cost the decompression of ",
        wasted(*worst) >> 10U, " KiB of others in its page, because the cache cannot hold ",
        "all the data; raise --cache-bytes, or write the files with Snappy or no compression");
    if (wasted(*worst) > kMaxUncachedPageBytes) return absl::FailedPreconditionError(message);
    declarations_.warnings.push_back(message);
    return absl::OkStatus();
  }

  // Each file describes itself, and they have to agree.
  absl::Status Declare(const v1::Dataset& spec) {
    const ParquetShard::Column& image = (*files_)[0].image();
    std::string label_key;
    // The first file that has a label, and the first that names the classes.
    size_t labeled = 0;
    size_t named = 0;
    ClassNames& names = declarations_.class_names;
    for (const size_t i : shards_.FirstOfEachKind()) {
      const ParquetShard& file = (*files_)[i];
      const auto differs = [&](size_t other, const auto&... how) {
        return Invalid(PathOf(other), " and ", PathOf(i), how...,
                       "; make each a dataset of its own");
      };
      if (file.image().key != image.key) {
        return differs(0, " have their images in ", Quoted(image.key), " and in ",
                       Quoted(file.image().key));
      }
      const std::vector<ParquetColumn> columns(file.columns.begin(), file.columns.end());
      HubFeatures features = files_->FeaturesOf(shards_.summaries()[i].traits.kind);
      declarations_.object_class_names.insert(features.classes.begin(), features.classes.end());
      LADLE_ASSIGN_OR_RETURN(
          const std::string key,
          At(PathOf(i),
             ChooseLabelKey(spec.label_field_key(), declarations_.label_keys, columns, features)));
      if (key.empty()) continue;
      if (label_key.empty()) std::tie(label_key, labeled) = std::pair(key, i);
      if (key != label_key) {
        return differs(labeled, " have their labels in ", Quoted(label_key), " and in ",
                       Quoted(key));
      }
      const ClassNames& its_names = features.classes[key];
      if (names.empty()) std::tie(names, named) = std::pair(its_names, i);
      if (!its_names.empty() && its_names != names) {
        return differs(named, " name their classes differently");
      }
    }
    declarations_.image_keys = {image.key};
    if (image.traits.is_file) declarations_.aliases[image.key + "/bytes"] = image.key;
    declarations_.apply_exif_orientation = image.traits.is_file;
    declarations_.label_keys.assign(label_key.empty() ? 0 : 1, label_key);
    return absl::OkStatus();
  }

  absl::Status FindFirstLabel() {
    if (declarations_.label_keys.empty()) first_labeled_ = manifest_.num_records;
    std::map<uint64_t, uint64_t> label_bit_by_kind;
    for (const int first : shards_.FirstOfEachKind()) {
      uint64_t& bit = label_bit_by_kind[shards_.summaries()[first].traits.kind];
      for (size_t i = 0; const ParquetColumn& column : (*files_)[first].columns) {
        if (std::ranges::count(declarations_.label_keys, column.key) > 0) bit |= BitOf(i);
        ++i;
      }
    }
    for (ReadBuffer buffer; first_labeled_ < manifest_.num_records; ++first_labeled_) {
      // An unlabeled pool must not have all its files loaded for this.
      const ShardSet::Summary& file = shards_.summaries()[shards_.ShardOf(first_labeled_)];
      if ((file.traits.facts[kFilledColumns] & label_bit_by_kind[file.traits.kind]) == 0) {
        first_labeled_ += file.records - 1;
        continue;
      }
      const absl::StatusOr<const Record*> record =
          Read(first_labeled_, Wanted::kAllButImage, buffer);
      if (!record.ok()) return At(Place(first_labeled_), record.status());
      if ((*record)->Has(declarations_.label_keys[0])) break;
    }
    return absl::OkStatus();
  }

  int64_t first_labeled_ = 0;
  std::string mask_key_;
  const std::shared_ptr<ParquetFiles> files_;
};

}  // namespace

ReaderOrError OpenParquetFiles(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Split split, FindParquetFiles(input));
  return ParquetReader::Open(input, split);
}

}  // namespace ladle
