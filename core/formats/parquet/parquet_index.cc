#include "core/formats/parquet/parquet_index.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <array>
#include <optional>
#include <type_traits>

#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/formats/parquet/column_roles.h"
#include "core/formats/parquet/remade_file.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/cache/read_plan.h"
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

// How much of each end of a chunk in place is hashed. Saved runs depend on it. The ends adjoin the
// small columns, so one request fetches all that is needed of a row group.
constexpr uint64_t kEndBytes = 1024;
constexpr int64_t kGroupsInAPlan = 16;
// A section that is larger is not held in memory while it is indexed.
constexpr size_t kMaxHeldBytes = 32 << 20;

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
  archive.Value(index.hash_of_images);
  archive.Value(index.hash_of_the_rest);
  archive.List(index.sections);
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
absl::Status RefuseOutsideFile(const ParquetIndex& index, int64_t row, std::string_view cells) {
  const ParquetIndex::Column& image = index.columns[index.image_column];
  if (!image.traits.is_file || image.places.entries.empty() ||
      !IsNull(image.places.entries.back())) {
    return absl::OkStatus();
  }
  for (const ParquetIndex::Column& column : index.columns) {
    if (column.is_in_place) continue;
    const std::optional<std::string_view> cell = TakeCell(cells);
    if (!cell || column.key != image.key + "/path") continue;
    PlainRecord record;
    AddCell(column, *cell, record);
    return Invalid(
        "record ", row, ": the column ", Quoted(image.key), " holds no image, only the path ",
        Quoted(record.Bytes(column.key).value_or("")),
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

  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is initialised at compile time.
  static inline constinit absl::Mutex mu_{absl::kConstInit};
  static inline uint64_t all_bytes_ = 0;
  const uint64_t bytes_;
};

// An index that has nothing but the columns, without places.
absl::StatusOr<ParquetIndex> ChooseColumns(const ParquetFooter& footer, uint64_t rows,
                                           const std::string& image_key) {
  LADLE_ASSIGN_OR_RETURN(const HubFeatures features,
                         HubFeatures::Parse(footer.hugging_face, footer.columns));
  ParquetIndex index;
  LADLE_ASSIGN_OR_RETURN(index.image_column,
                         ChooseImageColumn(image_key, footer.columns, features));
  for (const ParquetColumn& column : footer.columns) {
    const bool is_image = std::ssize(index.columns) == index.image_column;
    const bool is_large = column.traits.is_binary && column.bytes >= rows * kLargeValueBytes;
    index.columns.push_back({column, column.lies_in_pages && (is_image || is_large)});
  }
  return index;
}

std::vector<ColumnPlan> PlansFor(ParquetIndex& index, bool finds_places) {
  std::vector<ColumnPlan> plans;
  plans.reserve(index.columns.size());
  for (ParquetIndex::Column& column : index.columns) {
    plans.push_back(
        {column.is_in_place, column.is_in_place && finds_places ? &column.places : nullptr});
  }
  return plans;
}

// Takes a file's rows in order.
struct RowChecker {
  absl::Status Check(const Row& row) {
    value_bytes += row.bytes;
    if (value_bytes > kAnyRatioBytes + kMaxRatio * file_bytes) {
      return absl::DataLossError(absl::StrCat("the rows unpack to over ", kMaxRatio,
                                              " times the file's size; write it without a ",
                                              "dictionary or compression if that is meant"));
    }
    return RefuseOutsideFile(index, next_row++, row.cells);
  }

  const ParquetIndex& index;
  const uint64_t file_bytes;
  int64_t next_row = 0;
  uint64_t value_bytes = 0;
};

// Whether the cache must hold whole pages is settled when a dataset is opened, and the footer does
// not give their sizes.
bool MayHaveSections(const ParquetIndex& index) {
  return index.columns[index.image_column].is_in_place &&
         std::ranges::none_of(index.columns, [](const ParquetIndex::Column& column) {
           return column.is_in_place && column.has_whole_pages;
         });
}

// Less than a block would save no download.
std::vector<ParquetIndex::Section> DivideIntoSections(const ParquetFooter& footer,
                                                      int64_t image_column) {
  std::vector<ParquetIndex::Section> sections = {{}};
  ParquetIndex::Section end;
  for (uint64_t bytes = 0; const std::vector<ParquetFooter::Chunk>& chunks : footer.chunks) {
    for (const ParquetFooter::Chunk& chunk : chunks) bytes += chunk.stored_bytes;
    if (footer.columns[image_column].is_compressed) end.image_offset += chunks[image_column].bytes;
    end.first_row += footer.group_rows[end.first_group++];
    if (bytes < kBlockBytes && end.first_group < std::ssize(footer.chunks)) continue;
    sections.push_back(end);
    bytes = 0;
  }
  return sections;
}

std::array<ParquetFooter::Chunk, 2> EndsOf(const ParquetFooter::Chunk& chunk) {
  const uint64_t bytes = std::min(kEndBytes, chunk.stored_bytes);
  return {{{chunk.offset, bytes}, {chunk.offset + chunk.stored_bytes - bytes, bytes}}};
}

void PrefetchAllButPlaces(const File& file, std::span<const ParquetFooter::Chunk> chunks,
                          const ParquetIndex& index) {
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (index.columns[i].is_in_place) {
      for (const auto& end : EndsOf(chunks[i])) file.Prefetch(end.offset, end.stored_bytes);
    } else {
      file.Prefetch(chunks[i].offset, chunks[i].stored_bytes);
    }
  }
}

absl::Status HashEnds(const File& file, const ParquetFooter& footer, int group,
                      ParquetIndex& index) {
  if (footer.group_rows[group] == 0) return absl::OkStatus();
  for (int64_t i = 0; i < std::ssize(index.columns); ++i) {
    if (!index.columns[i].is_in_place) continue;
    const ParquetFooter::Chunk& chunk = footer.chunks[group][i];
    if (chunk.offset > file.size() || chunk.stored_bytes > file.size() - chunk.offset) {
      return absl::DataLossError(absl::StrCat("row group ", group, ", column ",
                                              Quoted(index.columns[i].key),
                                              ": the footer puts its pages outside the file"));
    }
    uint64_t& hash = i == index.image_column ? index.hash_of_images : index.hash_of_the_rest;
    hash = Scramble(Scramble(hash + chunk.stored_bytes) + footer.group_rows[group]);
    for (const ParquetFooter::Chunk& end : EndsOf(chunk)) {
      std::string bytes(end.stored_bytes, '\0');
      LADLE_RETURN_IF_ERROR(ReadExactly(file, end.offset, absl::MakeSpan(bytes)));
      hash = Scramble(hash + Hash(bytes));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ParquetIndex> BuildIndex(const StoredShard& shard, const std::string& image_key,
                                        uint64_t dataset_bytes, const Storage& storage) {
  const bool in_bucket = IsBucketPath(shard.direct->path());
  // The cache would fetch a whole block for each small range.
  const auto in_ranges = in_bucket ? Fetched(shard.direct, storage) : shard.cached;
  LADLE_ASSIGN_OR_RETURN(const auto footer, ReadParquetFooter(*in_ranges));
  LADLE_ASSIGN_OR_RETURN(const uint64_t rows, CountRows(*footer, in_ranges->size()));
  LADLE_ASSIGN_OR_RETURN(ParquetIndex index, ChooseColumns(*footer, rows, image_key));
  index.hugging_face = footer->hugging_face;
  const bool has_sections = in_bucket && rows > 0 && MayHaveSections(index);
  if (has_sections) index.sections = DivideIntoSections(*footer, index.image_column);
  const File& file = has_sections ? *in_ranges : *shard.cached;
  const std::vector<ColumnPlan> plans = PlansFor(index, /*finds_places=*/!has_sections);

  std::optional<PageMemory> turn;
  if (!has_sections) turn.emplace(*footer, rows);
  const double cell_memory = kCellMemoryBytes * file.size() / dataset_bytes +
                             static_cast<double>(kCellMemoryPerRow * rows);
  BlockWriter overflow(RemadeInfo(file.info(), NameOfCells(index)), 0, storage.cache);
  RowChecker checker = {index, file.size()};
  uint64_t cell_bytes = 0;
  const auto take = [&](const Row& row) -> absl::Status {
    LADLE_RETURN_IF_ERROR(checker.Check(row));
    index.hash_of_the_rest = Scramble(index.hash_of_the_rest + row.hash + 1);
    index.row_entries.push_back({cell_bytes, static_cast<uint32_t>(row.cells.size()),
                                 crc32c::Crc32c(row.cells.data(), row.cells.size())});
    cell_bytes += row.cells.size();
    index.cells += row.cells;
    if (static_cast<double>(cell_bytes) > cell_memory) {
      overflow.Append(index.cells);
      index.cells.clear();
    }
    return absl::OkStatus();
  };
  Lookahead ahead(std::ssize(footer->chunks), kGroupsInAPlan, [&](int64_t group) {
    if (has_sections) PrefetchAllButPlaces(file, footer->chunks[group], index);
  });
  for (int group = 0; group < std::ssize(footer->group_rows); ++group) {
    const ReadScope scope = ahead.For(group);
    LADLE_RETURN_IF_ERROR(ReadRowGroup(file, *footer, group, plans, take));
    LADLE_RETURN_IF_ERROR(HashEnds(file, *footer, group, index));
    index.group_starts.push_back(cell_bytes);
  }
  overflow.Finish();
  if (const absl::Status same = shard.direct->CheckUnchanged(); !same.ok()) {
    return same == FileChanged() ? absl::DataLossError("the shard is still being written") : same;
  }
  return index;
}

// Each request names the object's version, so nothing has to be checked afterwards.
absl::StatusOr<ParquetIndex> BuildSection(const File& file, const ParquetFooter& footer,
                                          const std::string& image_key,
                                          const ParquetIndex::Section& start, int64_t end_group) {
  LADLE_ASSIGN_OR_RETURN(const uint64_t rows, CountRows(footer, file.size()));
  LADLE_ASSIGN_OR_RETURN(ParquetIndex index, ChooseColumns(footer, rows, image_key));
  const std::vector<ColumnPlan> plans = PlansFor(index, /*finds_places=*/true);
  if (end_group > std::ssize(footer.chunks)) return FileChanged();
  std::vector<ParquetFooter::Chunk> chunks;
  for (int64_t group = start.first_group; group < end_group; ++group) {
    chunks.insert(chunks.end(), footer.chunks[group].begin(), footer.chunks[group].end());
  }
  uint64_t bytes = 0;
  for (const ParquetFooter::Chunk& chunk : chunks) bytes += chunk.stored_bytes;

  const PageMemory turn(footer, rows);
  const auto plan = std::make_shared<ReadPlan>();
  plan->Collect({.reuse_bytes = bytes, .is_imminent = bytes < kMaxHeldBytes / 2}, [&] {
    for (const auto& chunk : chunks) file.Prefetch(chunk.offset, chunk.stored_bytes);
  });
  plan->Coalesce();
  plan->Start(kMaxHeldBytes, IoThreads::Turn::kNow, [] {});
  const ReadScope scope(ReadScope::Mode::kWaiting, plan);
  RowChecker checker = {index, file.size(), start.first_row};
  for (int64_t group = start.first_group; group < end_group; ++group) {
    LADLE_RETURN_IF_ERROR(ReadRowGroup(file, footer, static_cast<int>(group), plans,
                                       [&](const Row& row) { return checker.Check(row); }));
  }
  return index;
}

absl::StatusOr<ParquetIndex> LoadOrBuild(const StoredShard& shard, const Cache::Key& key,
                                         absl::FunctionRef<absl::StatusOr<ParquetIndex>()> build) {
  if (std::optional<std::string> cached = shard.indexes.Load(key)) {
    Archive archive(*std::move(cached));
    ParquetIndex index;
    Transfer(archive, index);
    return index;
  }
  if (shard.may_read == MayRead::kNo) return NotIndexed();
  LADLE_ASSIGN_OR_RETURN(ParquetIndex index, build());
  Archive archive;
  Transfer(archive, index);
  shard.indexes.Store(key, archive.bytes());
  return index;
}

}  // namespace

Cache::Key ParquetIndexKey(const File& stored, const std::string& image_key) {
  return {.kind = "index1",
          .subject = absl::StrCat(AbsolutePath(stored.path()), "\nparquet2\n", image_key),
          .version = stored.version()};
}

absl::StatusOr<ParquetIndex> IndexParquet(const StoredShard& shard, const std::string& image_key,
                                          uint64_t dataset_bytes, const Storage& storage) {
  return LoadOrBuild(shard, ParquetIndexKey(*shard.direct, image_key),
                     [&] { return BuildIndex(shard, image_key, dataset_bytes, storage); });
}

absl::StatusOr<ParquetIndex> IndexSection(
    const StoredShard& shard, const std::string& image_key, const ParquetIndex::Section& start,
    const ParquetIndex::Section& end,
    absl::FunctionRef<absl::StatusOr<std::shared_ptr<const ParquetFooter>>()> footer) {
  Cache::Key key = ParquetIndexKey(*shard.direct, image_key);
  absl::StrAppend(&key.subject, "\ngroups ", start.first_group, " to ", end.first_group);
  return LoadOrBuild(shard, key, [&]() -> absl::StatusOr<ParquetIndex> {
    LADLE_ASSIGN_OR_RETURN(const auto parsed, footer());
    return BuildSection(*shard.cached, *parsed, image_key, start, end.first_group);
  });
}

std::shared_ptr<const File> OpenCells(const StoredShard& shard, const ParquetIndex& index,
                                      const Storage& storage) {
  const std::string name = NameOfCells(index);
  if (const uint64_t size = index.group_starts.back(); index.cells.size() == size) {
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
