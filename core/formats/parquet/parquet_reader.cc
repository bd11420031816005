#include "core/formats/parquet/parquet_reader.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/data/label_column.h"
#include "core/formats/parquet/column_roles.h"
#include "core/formats/parquet/parquet_record.h"
#include "core/storage/cache/block_cache.h"

namespace ladle {
namespace {

// Without the cache, an image costs the decompression of its whole page. If that page holds more
// than this besides the image, it is worth a note, or else so slow that it is refused.
constexpr uint64_t kNotedPageBytes = 256 << 10;
constexpr uint64_t kMaxUncachedPageBytes = 4 << 20;

// A shard's facts.
enum Fact {
  kHashSum,
  kHashFactor,
  // The size of its cells, if they are not in memory.
  kCachedCellBytes,
  // The most that has to be decompressed for an image besides that image.
  kWastedBytes,
  // The BitOf() each column that may have a value in some row.
  kFilledColumns,
};

uint64_t BitOf(size_t column) { return uint64_t{1} << column % 64; }

uint64_t FilledColumns(const ParquetShard& shard, const ParquetIndex& index) {
  if (index.cells.size() != index.row_starts.back()) return UINT64_MAX;
  uint64_t filled = 0;
  std::string_view cells = index.cells;
  do {
    for (size_t i = 0; i < shard.columns.size(); ++i) {
      const ParquetShard::Column& column = shard.columns[i];
      const std::optional<std::string_view> cell =
          column.pages != nullptr ? std::optional<std::string_view>("") : TakeCell(cells);
      if (cell && !(column.is_class_label && IsMinusOne(*cell))) filled |= BitOf(i);
    }
  } while (!cells.empty() && cells.size() < index.cells.size());
  return filled;
}

// What the files add to their entries. Each is filled in when the ShardSet loads its shard.
class ParquetFiles {
 public:
  ParquetFiles(size_t count, const Input& input)
      : image_key_(input.spec.image_field_key()), storage_(input.storage), files_(count) {}

  const ParquetShard& operator[](size_t file) const { return files_[file]; }

  // Of a file of that ShardTraits::kind.
  const HubFeatures& FeaturesOf(uint64_t kind) {
    const absl::MutexLock lock(mu_);
    return features_.at(kind);
  }

  absl::StatusOr<IndexedShard> Load(int file, const StoredShard& stored, uint64_t dataset_bytes) {
    LADLE_ASSIGN_OR_RETURN(ParquetIndex index,
                           IndexParquet(stored, image_key_, dataset_bytes, storage_));
    IndexedShard indexed = {.file = nullptr,
                            .index_key = ParquetIndexKey(*stored.direct, image_key_)};
    LADLE_ASSIGN_OR_RETURN(indexed.traits.kind, NoteKind(index));
    const HubFeatures& features = FeaturesOf(indexed.traits.kind);
    indexed.traits.facts = {index.hash.sum, index.hash.factor,
                            index.row_starts.back() - index.cells.size()};

    ParquetShard& shard = files_[file] = {};
    shard.cells = OpenCells(stored, index, storage_);
    shard.row_starts = stored.memory.Keep(index.row_starts);
    shard.image_column = index.image_column;
    ParquetIndex::Column& indexed_image = index.columns[index.image_column];
    shard.columns.reserve(index.columns.size());
    for (const ParquetIndex::Column& found : index.columns) {
      ParquetShard::Column& column = shard.columns.emplace_back(ParquetShard::Column{found});
      column.is_class_label = features.classes.contains(column.key);
      if (!found.is_in_place) continue;
      if (&found != &indexed_image) column.entries = stored.memory.Keep(found.places.entries);
      column.pieces = stored.memory.Keep(found.places.pieces);
      column.pages = OpenPages(stored, column.key, column.pieces, storage_);
    }

    indexed.traits.facts[kFilledColumns] = FilledColumns(shard, index);

    const ParquetShard::Column& image = shard.image();
    const bool is_in_place = image.pages != nullptr;
    indexed.file = is_in_place ? image.pages : shard.cells;
    indexed.entries = std::move(is_in_place ? indexed_image.places.entries : index.row_entries);
    indexed.is_unpacked = std::ranges::any_of(image.pieces, &PagePiece::is_whole_page);
    if (!indexed.is_unpacked) return indexed;
    uint64_t& wasted = indexed.traits.facts[kWastedBytes];
    for (const RecordEntry& entry : indexed.entries) {
      const PagePiece& piece = PieceAt(image.pieces, entry.offset);
      if (piece.is_whole_page()) wasted = std::max<uint64_t>(wasted, piece.bytes - entry.length);
    }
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
    LADLE_ASSIGN_OR_RETURN(ShardSet shards, OpenSplit(input, split, format, [](auto start) {
                             return start.starts_with(kParquetMark);
                           }));
    std::unique_ptr<ParquetReader> reader(new ParquetReader(std::move(shards), std::move(files)));
    RowsHash rows;
    for (const ShardSet::Summary& shard : reader->shards_.summaries()) {
      rows.Append({shard.traits.facts[kHashSum], shard.traits.facts[kHashFactor]});
    }
    reader->manifest_.records_hash = Scramble(rows.sum);
    LADLE_RETURN_IF_ERROR(reader->CheckCache(input.storage.cache));
    LADLE_RETURN_IF_ERROR(reader->Declare(input.spec));
    LADLE_RETURN_IF_ERROR(reader->FindFirstLabel());
    return reader;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted wanted,
                                     ReadBuffer& buffer) const override {
    LADLE_RETURN_IF_ERROR(shards_.Load(shards_.ShardOf(index)));
    const auto [file, row] = Find(index);
    const RecordEntry& entry = shards_.EntryOf(index);
    auto& record = buffer.Reuse<ParquetRecord>();
    if (file.image().pages == nullptr) {
      LADLE_ASSIGN_OR_RETURN(const std::string_view cells, shards_.ReadByCrc32c(index, buffer));
      record.Reset(file, row, entry, cells);
      return &record;
    }
    const uint64_t start = file.row_starts[row];
    const absl::Span<char> cells = record.RoomForCells(file.row_starts[row + 1] - start);
    LADLE_RETURN_IF_ERROR(ReadExactly(*file.cells, start, cells));
    record.Reset(file, row, entry, {cells.data(), cells.size()});
    if (wanted == Wanted::kAllButImage) return &record;
    if (IsNull(entry)) {
      return BadRecord(absl::StrCat("the image in column ", Quoted(file.image().key), " is null"));
    }
    LADLE_ASSIGN_OR_RETURN(const std::string_view image, shards_.ReadByCrc32c(index, buffer));
    record.SetImage(image);
    return &record;
  }

  void Prefetch(int64_t index) const override {
    if (!shards_.Load(shards_.ShardOf(index)).ok()) return;
    shards_.Prefetch(index);
    const auto [file, row] = Find(index);
    if (file.image().pages == nullptr) return;
    file.cells->Prefetch(file.row_starts[row], file.row_starts[row + 1] - file.row_starts[row]);
  }

  // An image in a compressed page has no offset of its own, so this gives that of its piece.
  Location Locate(int64_t index) const override {
    Location at = shards_.Locate(index);
    if (!shards_.IsLoaded(shards_.ShardOf(index))) return at;
    const ParquetShard::Column& image = Find(index).first.image();
    if (image.pages == nullptr) {
      at.byte_offset = 0;
    } else if (!image.pieces.empty()) {
      at.byte_offset = PieceAt(image.pieces, at.byte_offset).stored_offset;
    }
    return at;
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

  // A record's file, which must be loaded, and its row there.
  std::pair<const ParquetShard&, int64_t> Find(int64_t index) const {
    const int file = shards_.ShardOf(index);
    return {(*files_)[file], index - shards_.FirstRecordOf(file)};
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
  const std::shared_ptr<ParquetFiles> files_;
};

}  // namespace

ReaderOrError OpenParquetFiles(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Split split, FindParquetFiles(input));
  return ParquetReader::Open(input, split);
}

}  // namespace ladle
