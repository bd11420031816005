#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/formats/table/parse_table.h"
#include "core/labels/corrections.h"

namespace ladle {
namespace {

using Kind = Correction::Kind;
using IsHeading = bool (*)(std::string_view heading);

// The column that passes the first test which any passes. Two such columns would be a guess.
absl::StatusOr<std::optional<int>> FindColumn(const Table& table, const std::string& what,
                                              std::initializer_list<IsHeading> tests) {
  for (const IsHeading test : tests) {
    std::optional<int> found;
    for (int column = 0; column < std::ssize(table.columns()); ++column) {
      if (!test(table.columns()[column].heading)) continue;
      if (found) {
        return Invalid(table.path(), ": both ", Quoted(table.columns()[*found].name), " and ",
                       Quoted(table.columns()[column].name), " could hold the ", what,
                       "; call just one of them ", Quoted(what));
      }
      found = column;
    }
    if (found) return found;
  }
  return std::nullopt;
}

Correction FromCell(std::string_view key, std::string_view cell, int line) {
  Kind kind = Kind::kClassAsTyped;
  if (absl::EqualsIgnoreCase(cell, "exclude")) {
    kind = Kind::kExclusion;
  } else if (absl::ConsumePrefix(&cell, "name:")) {
    kind = Kind::kClassName;
  } else if (absl::ConsumePrefix(&cell, "number:")) {
    kind = Kind::kClassNumber;
  }
  return {std::string(key), kind, std::string(cell), line};
}

}  // namespace

absl::StatusOr<std::vector<Correction>> ParseCorrections(const std::string& path,
                                                         std::string_view text, bool exclude_all) {
  const absl::StatusOr<Table> table = ParseTable(path, text, {"key", "correction", "label"});
  if (!table.ok()) return Invalid(table.status().message());
  LADLE_ASSIGN_OR_RETURN(
      const std::optional<int> keys,
      FindColumn(*table, "key", {[](std::string_view is) { return is == "key"; }, IsPathHeading}));
  if (!keys) return Invalid(path, ": needs a column 'key', but has ", table->ListColumns());
  std::optional<int> values;
  if (!exclude_all) {
    LADLE_ASSIGN_OR_RETURN(
        values,
        FindColumn(*table, "correction",
                   {[](std::string_view is) { return is == "correction"; },
                    [](std::string_view is) { return is == "classname" || IsClassHeading(is); }}));
    if (!values) {
      return Invalid(path, ": needs a column 'correction' or 'label', with a class or the word ",
                     "exclude in each row, but has ", table->ListColumns());
    }
  }
  // An export has this column blank, for a person to fill in here and there.
  const bool may_be_blank = values && table->columns()[*values].heading == "correction";
  std::vector<Correction> corrections;
  for (int64_t row = 0; row < table->num_rows(); ++row) {
    const std::string_view cell = values ? table->Cell(row, *values) : "exclude";
    if (cell.empty() && may_be_blank) continue;
    if (cell.empty()) {
      return Invalid(table->PlaceOf(row), ": it has no class; give one, or the word exclude");
    }
    corrections.push_back(FromCell(table->Cell(row, *keys), cell, table->LineOf(row)));
  }
  if (corrections.empty()) {
    return Invalid(path, ": the column 'correction' is blank; type a class or the word exclude ",
                   "into it for each record that is wrong");
  }
  return corrections;
}

}  // namespace ladle
