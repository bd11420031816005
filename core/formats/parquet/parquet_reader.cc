#include "core/formats/parquet/parquet_reader.h"

#include <algorithm>
#include <utility>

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

// What is needed of a file only while the dataset is opened.
struct Findings {
  std::string hugging_face;
  RowsHash hash;
  // The size of its cells, if they are not in memory.
  uint64_t cached_cell_bytes = 0;
  // The most that has to be decompressed for an image besides that image.
  uint64_t wasted_bytes = 0;
};

absl::StatusOr<IndexedShard> OpenShard(const StoredShard& stored, uint64_t dataset_bytes,
                                       const Input& input, ParquetShard& shard, Findings& found) {
  const std::string& image_key = input.spec.image_field_key();
  LADLE_ASSIGN_OR_RETURN(ParquetIndex index,
                         IndexParquet(stored, image_key, dataset_bytes, input.storage));
  found = {std::move(index.hugging_face), index.hash, index.row_starts.back() - index.cells.size()};
  shard.cells = OpenCells(stored, index, input.storage);
  shard.row_starts = std::move(index.row_starts);
  shard.image_column = index.image_column;
  for (ParquetIndex::Column& indexed : index.columns) {
    ParquetShard::Column& column = shard.columns.emplace_back(ParquetShard::Column{indexed});
    if (!indexed.is_in_place) continue;
    column.entries = std::move(indexed.places.entries);
    column.pieces = std::make_shared<const PagePieces>(std::move(indexed.places.pieces));
    column.pages = OpenPages(stored, column.key, column.pieces, input.storage);
  }

  const Cache::Key key = ParquetIndexKey(*stored.direct, image_key);
  ParquetShard::Column& image = shard.columns[shard.image_column];
  if (image.pages == nullptr) return IndexedShard{shard.cells, std::move(index.row_entries), key};
  if (std::ranges::any_of(*image.pieces, &PagePiece::is_whole_page)) {
    for (const RecordEntry& entry : image.entries) {
      const PagePiece& piece = PieceAt(*image.pieces, entry.offset);
      if (!piece.is_whole_page()) continue;
      found.wasted_bytes = std::max<uint64_t>(found.wasted_bytes, piece.bytes - entry.length);
    }
  }
  return IndexedShard{image.pages, std::move(image.entries), key};
}

class ParquetReader final : public ShardReader, public LabelColumn {
 public:
  static ReaderOrError Open(const Input& input, const Split& split) {
    std::vector<ParquetShard> files(split.shards.size());
    std::vector<Findings> findings(files.size());
    const ShardFormat format = {
        .index = [&](int number, const StoredShard& stored, uint64_t dataset_bytes) {
          return OpenShard(stored, dataset_bytes, input, files[number], findings[number]);
        }};
    LADLE_ASSIGN_OR_RETURN(ShardSet shards, OpenSplit(input, split, format, [](auto start) {
                             return start.starts_with(kParquetMark);
                           }));
    std::unique_ptr<ParquetReader> reader(new ParquetReader(std::move(shards), std::move(files)));
    RowsHash rows;
    for (const Findings& found : findings) rows.Append(found.hash);
    reader->manifest_.records_hash = Scramble(rows.sum);
    LADLE_RETURN_IF_ERROR(reader->CheckCache(findings, input.storage.cache));
    LADLE_RETURN_IF_ERROR(reader->Declare(input.spec, findings));
    LADLE_RETURN_IF_ERROR(reader->FindFirstLabel());
    return reader;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted wanted,
                                     ReadBuffer& buffer) const override {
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
    // A length of 0 would mean all the rest of the file to the kernel.
    if (shards_.EntryOf(index).length > 0) shards_.Prefetch(index);
    const auto [file, row] = Find(index);
    if (file.image().pages == nullptr) return;
    file.cells->Prefetch(file.row_starts[row], file.row_starts[row + 1] - file.row_starts[row]);
  }

  // An image in a compressed page has no offset of its own, so this gives that of its piece.
  Location Locate(int64_t index) const override {
    Location at = shards_.Locate(index);
    const auto& pieces = Find(index).first.image().pieces;
    if (pieces == nullptr) {
      at.byte_offset = 0;
    } else if (!pieces->empty()) {
      at.byte_offset = PieceAt(*pieces, at.byte_offset).stored_offset;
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
  ParquetReader(ShardSet shards, std::vector<ParquetShard> files)
      : ShardReader(std::move(shards)), files_(std::move(files)) {
    for (int64_t end = 0; const int64_t size : manifest_.shard_sizes) {
      first_records_.push_back(std::exchange(end, end + size));
    }
  }

  // A record's file, and its row there.
  std::pair<const ParquetShard&, int64_t> Find(int64_t index) const {
    const auto first = std::ranges::upper_bound(first_records_, index) - 1;
    return {files_[first - first_records_.begin()], index - *first};
  }

  const std::string& PathOf(size_t file) const { return files_[file].cells->path(); }

  absl::Status CheckCache(const std::vector<Findings>& findings, const Cache& cache) {
    uint64_t cell_bytes = 0;
    for (const Findings& found : findings) cell_bytes += found.cached_cell_bytes;
    if (cell_bytes > cache.space()->RoomForBlocks()) {
      return absl::FailedPreconditionError(absl::StrCat(
          PathOf(0), ": the dataset's columns of text, numbers and lists take ",
          (cell_bytes >> 20U) + 1, " MiB, which is too much for memory and more than the cache ",
          "has room for; give the server a --cache-dir with a larger --cache-bytes"));
    }
    const auto worst = std::ranges::max_element(findings, {}, &Findings::wasted_bytes);
    if (worst->wasted_bytes <= kNotedPageBytes || cache.blocks()->HoldsEverything()) {
      return absl::OkStatus();
    }
    const std::string message = absl::StrCat(
        PathOf(worst - findings.begin()), ": an image can cost the decompression of ",
        worst->wasted_bytes >> 10U, " KiB of others in its page, because the cache cannot hold ",
        "all the data; raise --cache-bytes, or write the files with Snappy or no compression");
    if (worst->wasted_bytes > kMaxUncachedPageBytes) return absl::FailedPreconditionError(message);
    declarations_.warnings.push_back(message);
    return absl::OkStatus();
  }

  // Each file describes itself, and they have to agree.
  absl::Status Declare(const v1::Dataset& spec, const std::vector<Findings>& findings) {
    const ParquetShard::Column& image = files_[0].image();
    std::string label_key;
    // The first file that has a label, and the first that names the classes.
    size_t labeled = 0;
    size_t named = 0;
    ClassNames& names = declarations_.class_names;
    for (size_t i = 0; i < files_.size(); ++i) {
      ParquetShard& file = files_[i];
      const auto differs = [&](size_t other, const auto&... how) {
        return Invalid(PathOf(other), " and ", PathOf(i), how...,
                       "; make each a dataset of its own");
      };
      if (file.image().key != image.key) {
        return differs(0, " have their images in ", Quoted(image.key), " and in ",
                       Quoted(file.image().key));
      }
      const std::vector<ParquetColumn> columns(file.columns.begin(), file.columns.end());
      LADLE_ASSIGN_OR_RETURN(HubFeatures features,
                             At(PathOf(i), HubFeatures::Parse(findings[i].hugging_face, columns)));
      for (ParquetShard::Column& column : file.columns) {
        column.is_class_label = features.classes.contains(column.key);
      }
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
    for (ReadBuffer buffer; first_labeled_ < manifest_.num_records; ++first_labeled_) {
      const absl::StatusOr<const Record*> record =
          Read(first_labeled_, Wanted::kAllButImage, buffer);
      if (!record.ok()) return At(Place(first_labeled_), record.status());
      if ((*record)->Has(declarations_.label_keys[0])) break;
    }
    return absl::OkStatus();
  }

  int64_t first_labeled_ = 0;
  std::vector<ParquetShard> files_;
  std::vector<int64_t> first_records_;
};

}  // namespace

ReaderOrError OpenParquetFiles(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Split split, FindParquetFiles(input));
  return ParquetReader::Open(input, split);
}

}  // namespace ladle
