#include "core/formats/parquet/parquet_index.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <optional>
#include <type_traits>

#include "core/base/random.h"
#include "core/base/status.h"
#include "core/formats/parquet/column_roles.h"
#include "core/formats/parquet/remade_file.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// Cells stay in memory up to this much for a whole dataset, plus this much for each row. That suits
// labels at any number of rows, and file names or captions at a million.
constexpr double kCellMemoryBytes = 64 << 20;
constexpr uint64_t kCellMemoryPerRow = 16;

// Other binary columns, such as masks, are left in place if their values are this large on average.
constexpr uint64_t kLargeValueBytes = 1024;

// Dictionaries and run lengths let a small file claim any number of rows, of any size.
constexpr size_t kMaxColumns = 4096;
constexpr uint64_t kAnySizeRows = 1 << 20;
constexpr uint64_t kAnyRatioBytes = uint64_t{2} << 30;
constexpr uint64_t kMaxRatio = 1000;

// Any odd number would do, but saved runs depend on this one.
constexpr uint64_t kRowFactor = 0x9e3779b97f4a7c15;

// The cached index is its members in this order, each as it lies in memory, and each list after
// its length.
template <typename Archive>
void Transfer(Archive& archive, ParquetIndex& index) {
  archive.Length(index.columns);
  for (ParquetIndex::Column& column : index.columns) {
    archive.List(column.key);
    archive.Value(column.traits);
    archive.Value(column.is_in_place);
    archive.List(column.places.entries);
    archive.List(column.places.pieces);
  }
  archive.Value(index.image_column);
  archive.List(index.hugging_face);
  archive.Value(index.hash);
  archive.List(index.row_starts);
  archive.List(index.group_starts);
  archive.List(index.cells);
  archive.List(index.row_entries);
}

// Writes if it starts empty, and otherwise reads. The cache's seal vouches for what is read.
class Archive {
 public:
  explicit Archive(std::string bytes = "") : reads_(!bytes.empty()), bytes_(std::move(bytes)) {}

  template <typename T>
  void Value(T& value) {
    Copy(&value, 1);
  }
  template <typename Items>
  void Length(Items& items) {
    uint64_t length = items.size();
    Value(length);
    items.resize(length);
  }
  template <typename Items>
  void List(Items& items) {
    Length(items);
    Copy(items.data(), items.size());
    items.shrink_to_fit();
  }

  const std::string& bytes() const { return bytes_; }

 private:
  template <typename T>
  void Copy(T* items, size_t count) {
    static_assert(std::has_unique_object_representations_v<T>);
    if (count == 0) return;
    if (reads_) {
      at_ += bytes_.copy(reinterpret_cast<char*>(items), count * sizeof(T), at_);
    } else {
      bytes_.append(reinterpret_cast<const char*>(items), count * sizeof(T));
    }
  }

  const bool reads_;
  std::string bytes_;
  size_t at_ = 0;
};

class MemoryFile final : public File {
 public:
  MemoryFile(FileInfo info, Kept<char> bytes) : File(std::move(info)), bytes_(std::move(bytes)) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> buffer) const override {
    const std::string_view bytes(bytes_.data(), bytes_.size());
    return offset >= bytes.size() ? 0 : bytes.copy(buffer.data(), buffer.size(), offset);
  }
  absl::Status CheckUnchanged() const override { return absl::OkStatus(); }

 private:
  const Kept<char> bytes_;
};

// A file's cells depend on which of its columns are in place.
std::string NameOfCells(const ParquetIndex& index) {
  std::string name = "cells1 ";
  for (const ParquetIndex::Column& column : index.columns) name += column.is_in_place ? '-' : '+';
  return name;
}

absl::StatusOr<uint64_t> CountRows(const ParquetFooter& footer, uint64_t file_bytes) {
  if (footer.columns.size() > kMaxColumns) {
    return Invalid("the file has ", footer.columns.size(), " columns; the limit is ", kMaxColumns);
  }
  uint64_t rows = 0;
  for (const int64_t more : footer.group_rows) {
    if (more < 0 || more > kAnySizeRows + file_bytes - rows) {
      return absl::DataLossError("the footer claims more rows than the file has bytes");
    }
    rows += more;
  }
  return rows;
}

// Hugging Face leaves the bytes out of an image that it has as a file. Those files are no part of
// the data's fingerprint, and their paths are seldom right on another machine.
absl::Status RefuseOutsideFile(const ParquetIndex& index, std::string_view cells) {
  const ParquetIndex::Column& image = index.columns[index.image_column];
  if (!image.traits.is_file || !image.is_in_place || !IsNull(image.places.entries.back())) {
    return absl::OkStatus();
  }
  for (const ParquetIndex::Column& column : index.columns) {
    if (column.is_in_place) continue;
    const std::optional<std::string_view> cell = TakeCell(cells);
    if (!cell || column.key != image.key + "/path") continue;
    PlainRecord record;
    AddCell(column, *cell, record);
    return Invalid(
        "record ", image.places.entries.size() - 1, ": the column ", Quoted(image.key),
        " holds no image, only the path ", Quoted(record.Bytes(column.key).value_or("")),
        "; give input_path the folder of images, or put them into the file: ",
        "dataset.with_format('arrow').map(datasets.table.embed_table_storage, batched=True)",
        ".to_parquet(...)");
  }
  return absl::OkStatus();
}

// Makes files take turns, so that the pages of all that are being indexed fit in a fixed amount.
// One that needs more than that goes alone.
class PageMemory {
 public:
  PageMemory(const ParquetFooter& footer, uint64_t rows) : bytes_(Estimate(footer, rows)) {
    const auto fits = [this] { return all_bytes_ + bytes_ <= kLimitBytes; };
    const absl::MutexLock lock(mu_, absl::Condition(&fits));
    all_bytes_ += bytes_;
  }
  PageMemory(const PageMemory&) = delete;
  PageMemory& operator=(const PageMemory&) = delete;
  ~PageMemory() {
    const absl::MutexLock lock(mu_);
    all_bytes_ -= bytes_;
  }

 private:
  static constexpr uint64_t kLimitBytes = 768 << 20;

  // The footer does not give the pages' sizes. Arrow looks at a page's size only after each 1,024
  // values, and a page of images is held as stored, decompressed, and once more as a dictionary.
  static uint64_t Estimate(const ParquetFooter& footer, uint64_t rows) {
    constexpr int64_t kRowsInPage = 1024;
    constexpr double kCopies = 3;
    if (rows == 0) return 0;
    double bytes = 0;
    for (const ParquetColumn& column : footer.columns) bytes += static_cast<double>(column.bytes);
    bytes *= kCopies * std::min(std::ranges::max(footer.group_rows), kRowsInPage) / rows;
    return static_cast<uint64_t>(std::min<double>(bytes, kLimitBytes));
  }

  static inline absl::Mutex mu_{absl::kConstInit};
  static inline uint64_t all_bytes_ = 0;
  const uint64_t bytes_;
};

absl::StatusOr<ParquetIndex> BuildIndex(const File& file, const std::string& image_key,
                                        uint64_t dataset_bytes, const Cache& cache) {
  LADLE_ASSIGN_OR_RETURN(const auto footer, ReadParquetFooter(file));
  LADLE_ASSIGN_OR_RETURN(const uint64_t rows, CountRows(*footer, file.size()));
  LADLE_ASSIGN_OR_RETURN(const HubFeatures features,
                         HubFeatures::Parse(footer->hugging_face, footer->columns));
  ParquetIndex index;
  index.hugging_face = footer->hugging_face;
  LADLE_ASSIGN_OR_RETURN(index.image_column,
                         ChooseImageColumn(image_key, footer->columns, features));
  for (const ParquetColumn& column : footer->columns) {
    const bool is_image = std::ssize(index.columns) == index.image_column;
    const bool is_large = column.traits.is_binary && column.bytes >= rows * kLargeValueBytes;
    index.columns.push_back({column, column.lies_in_pages && (is_image || is_large)});
  }
  std::vector<ColumnPlan> plans;
  plans.reserve(index.columns.size());
  for (ParquetIndex::Column& column : index.columns) {
    plans.push_back({column.is_in_place, column.is_in_place ? &column.places : nullptr});
  }

  const PageMemory turn(*footer, rows);
  const double cell_memory = kCellMemoryBytes * file.size() / dataset_bytes +
                             static_cast<double>(kCellMemoryPerRow * rows);
  BlockWriter overflow(RemadeInfo(file.info(), NameOfCells(index)), 0, cache);
  uint64_t value_bytes = 0;
  const auto take = [&](const Row& row) -> absl::Status {
    value_bytes += row.bytes;
    if (value_bytes > kAnyRatioBytes + kMaxRatio * file.size()) {
      return absl::DataLossError(absl::StrCat("the rows unpack to over ", kMaxRatio,
                                              " times the file's size; write it without a ",
                                              "dictionary or compression if that is meant"));
    }
    LADLE_RETURN_IF_ERROR(RefuseOutsideFile(index, row.cells));
    index.hash.Append({Scramble(row.hash), kRowFactor});
    const uint64_t start = index.row_starts.back();
    if (!plans[index.image_column].is_in_place) {
      index.row_entries.push_back({start, static_cast<uint32_t>(row.cells.size()),
                                   crc32c::Crc32c(row.cells.data(), row.cells.size())});
    }
    index.row_starts.push_back(start + row.cells.size());
    index.cells += row.cells;
    if (static_cast<double>(index.row_starts.back()) > cell_memory) {
      overflow.Append(index.cells);
      index.cells.clear();
    }
    return absl::OkStatus();
  };
  for (int group = 0; group < std::ssize(footer->group_rows); ++group) {
    LADLE_RETURN_IF_ERROR(ReadRowGroup(file, *footer, group, plans, take));
    index.group_starts.push_back(index.row_starts.back());
  }
  overflow.Finish();
  return index;
}

}  // namespace

Cache::Key ParquetIndexKey(const File& stored, const std::string& image_key) {
  return {.kind = "index1",
          .subject = absl::StrCat(AbsolutePath(stored.path()), "\nparquet1\n", image_key),
          .version = stored.version()};
}

absl::StatusOr<ParquetIndex> IndexParquet(const StoredShard& shard, const std::string& image_key,
                                          uint64_t dataset_bytes, const Storage& storage) {
  const Cache::Key key = ParquetIndexKey(*shard.direct, image_key);
  if (std::optional<std::string> cached = shard.indexes.Load(key)) {
    Archive archive(*std::move(cached));
    ParquetIndex index;
    Transfer(archive, index);
    return index;
  }
  if (shard.may_read == MayRead::kNo) return NotIndexed();
  LADLE_ASSIGN_OR_RETURN(ParquetIndex index,
                         BuildIndex(*shard.cached, image_key, dataset_bytes, storage.cache));
  if (const absl::Status same = shard.direct->CheckUnchanged(); !same.ok()) {
    return same == FileChanged() ? absl::DataLossError("the shard is still being written") : same;
  }
  Archive archive;
  Transfer(archive, index);
  shard.indexes.Store(key, archive.bytes());
  return index;
}

std::shared_ptr<const File> OpenCells(const StoredShard& shard, const ParquetIndex& index,
                                      const Storage& storage) {
  const std::string name = NameOfCells(index);
  if (const uint64_t size = index.row_starts.back(); index.cells.size() == size) {
    return std::make_shared<MemoryFile>(RemadeInfo(shard.direct->info(), name, size),
                                        shard.memory.Keep(index.cells));
  }
  std::vector<ColumnPlan> plans;
  plans.reserve(index.columns.size());
  for (const ParquetIndex::Column& column : index.columns) plans.push_back({column.is_in_place});
  const auto make = [file = shard.direct, plans, groups = index.group_starts.size() - 1](
                        size_t group, auto take) -> absl::Status {
    // One read makes a block's worth of groups, and they all need the footer.
    thread_local std::pair<std::weak_ptr<const File>, std::unique_ptr<ParquetFooter>> last;
    if (last.first.lock() != file) {
      LADLE_ASSIGN_OR_RETURN(last.second, ReadParquetFooter(*file));
      last.first = file;
    }
    const ParquetFooter& footer = *last.second;
    if (footer.columns.size() != plans.size() || footer.group_rows.size() != groups) {
      return FileChanged();
    }
    return ReadRowGroup(*file, footer, group, plans, [&](const Row& row) {
      take(row.cells);
      return absl::OkStatus();
    });
  };
  return Remade(shard.direct, name, {index.group_starts, make, /*always_keep=*/true}, storage);
}

}  // namespace ladle
