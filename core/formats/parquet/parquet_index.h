// All that one pass over a Parquet file learns. rows.h explains cells and columns in place.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/parquet/rows.h"

namespace ladle {

// A hash of a run of rows, which is the same however the run is cut into files.
struct RowsHash {
  void Append(const RowsHash& next) {
    sum = sum * next.factor + next.sum;
    factor *= next.factor;
  }

  uint64_t sum = 0;
  uint64_t factor = 1;
};

struct ParquetIndex {
  struct Column : ParquetColumn {
    bool is_in_place = false;
    ValuePlaces places = {};
  };

  std::vector<Column> columns;
  int64_t image_column = 0;
  std::string hugging_face;
  RowsHash hash;

  // Where each row starts among the cells of the whole file, and then where the last one ends.
  std::vector<uint64_t> row_starts = {0};
  // The same for each row group.
  std::vector<uint64_t> group_starts = {0};
  // Empty if they would take too much memory. They are then kept in the block cache.
  std::string cells;
  // If the image is not in place, its records are the rows' cells, and these are their entries.
  std::vector<RecordEntry> row_entries;
};

Cache::Key ParquetIndexKey(const File& stored, const std::string& image_key);

// Takes the index from the cache, or builds and stores it. `image_key` is as the settings state it.
absl::StatusOr<ParquetIndex> IndexParquet(const StoredShard& shard, const std::string& image_key,
                                          uint64_t dataset_bytes, const Storage& storage);

// The cells of all rows, wherever they are kept.
std::shared_ptr<const File> OpenCells(const StoredShard& shard, const ParquetIndex& index,
                                      const Storage& storage);

}  // namespace ladle
