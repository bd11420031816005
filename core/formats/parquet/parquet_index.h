// What has to be known of a Parquet file to read its rows in any order. rows.h explains cells and
// columns in place.
//
// Finding the values in place means going through nearly all of a file. A file in a bucket is
// therefore indexed without them, and divided into *sections* of one or more row groups, each of
// which has an index of its own.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/parquet/rows.h"

namespace ladle {

struct ParquetIndex {
  struct Column : ParquetColumn {
    bool is_in_place = false;
    ValuePlaces places = {};
  };
  struct Section {
    int64_t first_group = 0;
    int64_t first_row = 0;
    // What sets the offsets of its images apart from those of the sections before it.
    uint64_t image_offset = 0;
  };

  // A section's index has only these two.
  std::vector<Column> columns;
  int64_t image_column = 0;

  std::string hugging_face;
  // Saved runs and label versions depend on both. They take the size and both ends of each chunk in
  // place, and all the cells, so they are the same whether or not the file has sections.
  uint64_t hash_of_images = 0;
  uint64_t hash_of_the_rest = 0;
  // Where each section starts, and then where the last one ends. Empty if `columns` have places.
  std::vector<Section> sections;

  // Where each row group starts among the cells of the whole file, and then where the last ends.
  std::vector<uint64_t> group_starts = {0};
  // Empty if they would take too much memory. They are then kept in the block cache.
  std::string cells;
  // Of each row's cells.
  std::vector<RecordEntry> row_entries;
};

Cache::Key ParquetIndexKey(const File& stored, const std::string& image_key);

// Takes the index from the cache, or builds and stores it. `image_key` is as the settings state it.
absl::StatusOr<ParquetIndex> IndexParquet(const StoredShard& shard, const std::string& image_key,
                                          uint64_t dataset_bytes, const Storage& storage);

// The same for the section from `start` to `end`. `footer` is called only to build it. What is
// downloaded for that goes to the block cache if there is room, since its rows are about to be
// read.
absl::StatusOr<ParquetIndex> IndexSection(
    const StoredShard& shard, const std::string& image_key, const ParquetIndex::Section& start,
    const ParquetIndex::Section& end,
    absl::FunctionRef<absl::StatusOr<std::shared_ptr<const ParquetFooter>>()> footer);

// The cells of all rows, wherever they are kept.
std::shared_ptr<const File> OpenCells(const StoredShard& shard, const ParquetIndex& index,
                                      const Storage& storage);

}  // namespace ladle
