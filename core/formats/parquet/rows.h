// Turns a file's columns into rows.
//
// A column of large values, such as images, is *in place*: each value gets an entry that says where
// it lies in the pages. All other columns are copied into one string for each row, so that reading
// a record decodes no page. In that string each such column has a *cell*: a varint that is 0 for
// null and otherwise 1 more than the cell's length, and then the values.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/data/plain_record.h"
#include "core/formats/parquet/page_file.h"

namespace ladle {

// No real value has this entry, since the checksum of nothing is 0.
inline constexpr RecordEntry kNullEntry = {.checksum = 1};
inline bool IsNull(const RecordEntry& entry) { return entry.digest() == kNullEntry.digest(); }

// Where the values of a column in place lie: among the pieces, or in the file if there are none.
struct ValuePlaces {
  std::vector<RecordEntry> entries;
  PagePieces pieces;
};

// What to do with a column.
struct ColumnPlan {
  bool is_in_place = false;
  // For a column in place, what to add its values to. If null, the column is not read.
  ValuePlaces* places = nullptr;
};

struct Row {
  std::string_view cells;
  // Of the keys and values of the cells, whatever their order, their encoding and the width of
  // their numbers. Saved runs depend on it.
  uint64_t hash = 0;
  // Of the cells and the values in place.
  uint64_t bytes = 0;
};

// Errors name the row group and the column.
absl::Status ReadRowGroup(const File& file, const ParquetFooter& footer, int group,
                          const std::vector<ColumnPlan>& plans,
                          absl::FunctionRef<absl::Status(const Row&)> take);

// Removes the first cell from `cells`. Empty for null.
std::optional<std::string_view> TakeCell(std::string_view& cells);
// The record points into `cell`.
void AddCell(const ParquetColumn& column, std::string_view cell, PlainRecord& record);
// Whether a cell of integers holds just -1.
bool IsMinusOne(std::string_view cell);

}  // namespace ladle
