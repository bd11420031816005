#include "core/formats/table/table.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/base/varint.h"
#include "core/data/text_table.h"

namespace ladle {
namespace {

constexpr auto kClassHeadings = std::to_array<std::string_view>(
    {"label", "labels", "labelid", "labelindex", "labelidx", "class", "classid", "classindex",
     "classidx", "classlabel", "target", "category", "categoryid"});
constexpr auto kPathHeadings = std::to_array<std::string_view>(
    {"path", "file", "filename", "filepath", "image", "imagepath", "imagefile", "img", "imgpath"});

// The table wrote these bytes itself, so the walk over its cells needs no checks.
size_t TakeOwnVarint(const char*& at) {
  size_t number = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(*at++);
    number |= size_t{byte & 0x7fu} << shift;
    if (byte < 0x80) return number;
  }
}

}  // namespace

absl::StatusOr<int> Table::AddColumn(std::string_view name) {
  const int column = static_cast<int>(columns_.size());
  if (column == kMaxColumns) return Invalid("it has more than ", kMaxColumns, " columns");
  std::string unique = name.empty() ? absl::StrCat("Unnamed: ", column) : std::string(name);
  const std::string heading = HeadingOf(unique);
  while (!by_name_.emplace(unique, column).second) absl::StrAppend(&unique, ".", column);
  columns_.push_back({std::move(unique), heading});
  return column;
}

void Table::StartRow(int line) {
  row_starts_.push_back(values_.size());
  lines_.push_back(line);
}

void Table::Add(int column, std::string_view text, Record::Kind kind) {
  Column& to = columns_[column];
  to.floats += kind == Record::Kind::kFloats;
  to.texts += kind == Record::Kind::kBytes;
  to.kind = Wider(to.kind, kind);
  if (to.texts > 0) to.kind = to.floats > to.texts ? Record::Kind::kFloats : Record::Kind::kBytes;
  AppendVarint(column, values_);
  AppendVarint(text.size(), values_);
  values_ += text;
}

absl::Status Table::AddField(const Record& record, std::string_view key, std::string_view name) {
  std::optional<int> column = Find(name);
  if (!column) {
    LADLE_ASSIGN_OR_RETURN(column, AddColumn(name));
  }
  const Record::Kind kind = record.KindOf(key);
  const auto add_numbers = [&](const auto& numbers) {
    if (!numbers.ok()) return numbers.status();
    for (const auto number : *numbers) {
      // This is the shortest text that gives the same number back.
      std::array<char, 32> text;
      const char* end = std::to_chars(text.data(), text.data() + text.size(), number).ptr;
      Add(*column, {text.data(), end}, kind);
    }
    return absl::OkStatus();
  };
  if (kind == Record::Kind::kIntegers) return add_numbers(record.Int64s(key));
  if (kind == Record::Kind::kFloats) return add_numbers(record.Doubles(key));
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> texts, record.Strings(key));
  for (const std::string_view text : texts) Add(*column, text, kind);
  if (texts.empty()) Add(*column, "", kind);
  return absl::OkStatus();
}

std::string Table::PlaceOf(int64_t row) const {
  return absl::StrCat(path_, ", line ", lines_[row]);
}

std::optional<int> Table::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

absl::StatusOr<int> Table::FindStated(std::string_view name) const {
  if (const std::optional<int> exact = Find(name)) return *exact;
  const std::string heading = HeadingOf(name);
  if (std::ranges::count(columns_, heading, &Column::heading) == 1) {
    return std::ranges::find(columns_, heading, &Column::heading) - columns_.begin();
  }
  return Invalid(path_, ": ", UnknownName("column", name, KeysOf(by_name_)),
                 form_ == Form::kMapFile ? "; no header was found above its rows" : "");
}

std::string Table::ListColumns() const {
  std::vector<std::string> names(columns_.size());
  std::ranges::transform(columns_, names.begin(), &Column::name);
  return QuotedList(names);
}

void Table::ForEachValue(int64_t row, absl::FunctionRef<void(int, std::string_view)> use) const {
  const char* end = values_.data() + (row + 1 < num_rows() ? row_starts_[row + 1] : values_.size());
  for (const char* at = values_.data() + row_starts_[row]; at < end;) {
    const int column = static_cast<int>(TakeOwnVarint(at));
    const size_t length = TakeOwnVarint(at);
    use(column, {at, length});
    at += length;
  }
}

std::string_view Table::Cell(int64_t row, int column) const {
  std::string_view cell;
  ForEachValue(row, [&](int each, std::string_view text) {
    if (each == column) cell = text;
  });
  return cell;
}

std::optional<double> Table::NumberIn(std::string_view cell) const {
  if (separator_ != ';' && cell.find(',') != std::string_view::npos) return std::nullopt;
  if (const std::optional<double> number = ParseDecimal(cell)) return number;
  return ParseWholeOrTruth(cell);
}

Record::Kind Wider(Record::Kind a, Record::Kind b) {
  using enum Record::Kind;
  for (const Record::Kind kind : {kBytes, kFloats, kIntegers}) {
    if (a == kind || b == kind) return kind;
  }
  return kNothing;
}

std::string HeadingOf(std::string_view name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{" ", ""}, {"-", ""}, {"_", ""}});
}

bool IsClassHeading(std::string_view heading) {
  return std::ranges::count(kClassHeadings, heading) > 0;
}

bool IsPathHeading(std::string_view heading) {
  return std::ranges::count(kPathHeadings, heading) > 0;
}

bool IsMissingNumber(std::string_view cell) {
  static constexpr auto kMarks =
      std::to_array<std::string_view>({"na", "nan", "n/a", "#n/a", "<na>", "null", "none"});
  return std::ranges::any_of(kMarks, [&](auto mark) { return absl::EqualsIgnoreCase(cell, mark); });
}

std::optional<int64_t> ParseWholeOrTruth(std::string_view cell) {
  if (int64_t number = 0; absl::SimpleAtoi(cell, &number)) return number;
  if (absl::EqualsIgnoreCase(cell, "true")) return 1;
  if (absl::EqualsIgnoreCase(cell, "false")) return 0;
  return ParseWholeNumber(cell);
}

std::optional<double> ParseDecimal(std::string_view cell) {
  double number = 0;
  if (absl::SimpleAtod(cell, &number)) return number;
  const bool has_comma = cell.find(',') != std::string_view::npos;
  if (has_comma && absl::SimpleAtod(absl::StrReplaceAll(cell, {{",", "."}}), &number))
    return number;
  return std::nullopt;
}

}  // namespace ladle
