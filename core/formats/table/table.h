#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/data/record.h"

namespace ladle {

// The rows of one file, under named columns. Each value is kept as its text, since `007` is a
// number to a reader of labels but not to a path. A row lists only the values that it has, so the
// table is about as large as the file. A column may have several values in a row: that is a list.
class Table {
 public:
  static constexpr int kMaxColumns = 1 << 15;
  // Some fifty million rows.
  static constexpr size_t kMaxBytes = size_t{4} << 30;

  struct Column {
    // As written, but unique and never empty.
    std::string name;
    // HeadingOf() what was written.
    std::string heading;
    // The narrowest that holds all its values, except that text among more floats is a slip.
    Record::Kind kind = Record::Kind::kNothing;
    int64_t floats = 0;
    int64_t texts = 0;
    // By number, if the file declares it to hold classes.
    std::vector<std::string> class_names = {};
  };
  enum class Form { kMapFile, kDelimited, kJsonLines, kParquet };

  Table(std::string path, Form form, char separator)
      : path_(std::move(path)), form_(form), separator_(separator) {}

  absl::StatusOr<int> AddColumn(std::string_view name);
  void NameClasses(int column, std::vector<std::string> names) {
    columns_[column].class_names = std::move(names);
  }
  void StartRow(int line);
  // Adds to the last row. Empty text may also stand for a list without values.
  void Add(int column, std::string_view text, Record::Kind kind);

  // Adds all the values of a field to the last row, in a new column if need be.
  absl::Status AddField(const Record& record, std::string_view key, std::string_view name);

  const std::string& path() const { return path_; }
  Form form() const { return form_; }
  const std::vector<Column>& columns() const { return columns_; }
  int64_t num_rows() const { return std::ssize(lines_); }
  int LineOf(int64_t row) const { return lines_[row]; }
  // "path, line 7"
  std::string PlaceOf(int64_t row) const;

  std::optional<int> Find(std::string_view name) const;
  // The column that a setting names, which may differ in case, spaces and underscores.
  absl::StatusOr<int> FindStated(std::string_view name) const;
  // "'a', 'b'", for messages.
  std::string ListColumns() const;

  void ForEachValue(int64_t row,
                    absl::FunctionRef<void(int column, std::string_view text)> use) const;
  // The row's last value in the column, or empty text.
  std::string_view Cell(int64_t row, int column) const;

  // Only between semicolons is a comma sure to be a decimal mark.
  std::optional<double> NumberIn(std::string_view cell) const;

 private:
  std::string path_;
  Form form_;
  char separator_;
  std::vector<Column> columns_;
  absl::flat_hash_map<std::string, int> by_name_;
  // For each value, its column and its length as varints, and then its text.
  std::string values_;
  std::vector<size_t> row_starts_;
  std::vector<int> lines_;
};

// The wider of the two, where floats hold integers and text holds both.
Record::Kind Wider(Record::Kind a, Record::Kind b);

// A column's name in lower case, without spaces, dashes and underscores.
std::string HeadingOf(std::string_view name);
bool IsClassHeading(std::string_view heading);
bool IsPathHeading(std::string_view heading);

// As pandas, R and spreadsheets write a number that is not there.
bool IsMissingNumber(std::string_view cell);
// ParseWholeNumber(), or 1 and 0 for true and false.
std::optional<int64_t> ParseWholeOrTruth(std::string_view cell);
// Its decimal mark may be a comma.
std::optional<double> ParseDecimal(std::string_view cell);

}  // namespace ladle
