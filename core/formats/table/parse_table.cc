#include "core/formats/table/parse_table.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/data/json_fields.h"
#include "core/data/text_table.h"
#include "core/formats/table/map_rows.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

using Kind = Record::Kind;

// Keeps a file that is one long line from becoming as many cells.
constexpr size_t kMaxLineBytes = 4 << 20;

// Walks through a text, and knows the line that it has reached.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  // Moves to the next line that has content. False at the end.
  bool FindRow() {
    while (!rest_.empty() && IsBlankOrComment(PeekLine())) SkipLine();
    return !rest_.empty();
  }
  std::string_view PeekLine() const {
    return absl::StripAsciiWhitespace(absl::StripPrefix(WholeLine(), "\xef\xbb\xbf"));
  }
  void SkipLine() {
    rest_.remove_prefix(std::min(WholeLine().size() + 1, rest_.size()));
    ++line_;
  }
  absl::Status Take(char separator, Cells& cells) {
    if (WholeLine().size() > kMaxLineBytes) return Invalid("longer than ", kMaxLineBytes, " bytes");
    const std::string_view before = rest_;
    LADLE_RETURN_IF_ERROR(TakeRow(rest_, separator, cells));
    line_ +=
        static_cast<int>(std::ranges::count(before.substr(0, before.size() - rest_.size()), '\n'));
    return absl::OkStatus();
  }
  bool HasTab() const { return WholeLine().find('\t') != std::string_view::npos; }
  int line() const { return line_; }

 private:
  std::string_view WholeLine() const { return rest_.substr(0, rest_.find('\n')); }

  std::string_view rest_;
  int line_ = 1;
};

absl::Status AtLine(int line, const absl::Status& status) {
  return status.ok() ? status : At(absl::StrCat("line ", line), status);
}

size_t CountFilled(const Cells& cells) { return cells.size() - std::ranges::count(cells, ""); }

// The number of cells up to the last that is not empty.
size_t WidthOf(const Cells& cells) {
  size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

struct Header {
  // Gives the row one cell for each name.
  absl::Status Fit(Cells& cells) const {
    if (cells.size() == names.size()) return absl::OkStatus();
    // Tabs may be repeated to line columns up.
    if (separator == '\t' && CountFilled(cells) == CountFilled(names)) {
      std::erase(cells, "");
      Cells placed(names.size());
      for (size_t i = 0, next = 0; i < names.size(); ++i) {
        if (!names[i].empty()) placed[i] = std::move(cells[next++]);
      }
      cells = std::move(placed);
    } else if (cells.size() < WidthOf(names) || WidthOf(cells) > names.size()) {
      return Invalid("the header has ", WidthOf(names), " columns, but this row has ", cells.size(),
                     cells.size() < names.size()
                         ? ""
                         : "; put a cell that holds " + Quoted({&separator, 1}) + " in quotes");
    }
    cells.resize(names.size());
    return absl::OkStatus();
  }

  // The greatest is the most likely to be the header.
  auto Likelihood() const { return std::tuple(stated, usual, fits, CountFilled(names)); }

  // Just after the header.
  Cursor rows;
  char separator = 0;
  Cells names = {};
  // How many of the names the settings state, and how many are usual for a path or a class.
  int stated = 0;
  int usual = 0;
  // Whether the first row has its columns.
  bool fits = false;
};

using Headings = absl::flat_hash_set<std::string>;

// Takes the cursor's line for a header, with the separator that suits it best.
Header AsHeader(const Cursor& cursor, const Headings& expected) {
  Header best = {cursor};
  for (const char separator : cursor.HasTab() ? "\t" : kCellSeparators.substr(1)) {
    Header header = {cursor, separator};
    if (!header.rows.Take(separator, header.names).ok()) continue;
    for (const std::string& name : header.names) {
      const std::string heading = HeadingOf(name);
      header.stated += expected.contains(heading);
      header.usual += IsClassHeading(heading) || IsPathHeading(heading);
    }
    Cursor next = header.rows;
    Cells row;
    header.fits = (WidthOf(header.names) > 1 || header.stated > 0) && next.FindRow() &&
                  next.Take(separator, row).ok() && header.Fit(row).ok();
    if (header.Likelihood() > best.Likelihood()) best = std::move(header);
  }
  return best;
}

// A map file may have a header that does not match its rows, as when R adds row names. That is
// harmless only if it does not put the class elsewhere than last.
bool IsOnlyATitle(const Header& header) {
  if (header.fits || header.stated > 0) return false;
  if (header.usual == 0 || WidthOf(header.names) < 2) return true;
  Cursor next = header.rows;
  const auto is_class = [](const std::string& name) { return IsClassHeading(HeadingOf(name)); };
  return std::none_of(header.names.begin(), header.names.begin() + WidthOf(header.names) - 1,
                      is_class) &&
         next.FindRow() && ParseMapRows(next.PeekLine()).ok();
}

std::optional<Header> FindHeader(std::string_view text, const std::vector<std::string>& names) {
  Headings expected;
  for (const std::string& name : names) expected.insert(HeadingOf(name));
  std::optional<Header> best;
  std::optional<Header> last;
  Cursor cursor(text);
  for (int tried = 0; tried <= kMaxTitleLines && cursor.FindRow(); ++tried, cursor.SkipLine()) {
    if (cursor.PeekLine().size() > kMaxLineBytes) break;
    Header header = AsHeader(cursor, expected);
    const bool is_known = header.stated + header.usual > 0 && !MentionsImage(cursor.PeekLine());
    if (!is_known && LooksLikeMapRow(cursor.PeekLine())) {
      // Of lines with no known name, the header is the one just above the rows.
      if (best && best->stated + best->usual == 0) best = last;
      break;
    }
    if (!best || header.Likelihood() > best->Likelihood()) best = header;
    last = std::move(header);
  }
  if (best && IsOnlyATitle(*best)) return std::nullopt;
  return best;
}

// Digits that no number would be written with, as in 007, are an id and stay text.
Kind KindOfCell(std::string_view cell, const Table& table) {
  if (IsMissingNumber(cell)) return Kind::kNothing;
  // This spares most text the parsers, and leaves them true and false.
  if (absl::ascii_isalpha(cell[0]) && cell.size() > 5) return Kind::kBytes;
  if (cell.size() > 1 && cell[0] == '0' && absl::ascii_isalnum(cell[1])) return Kind::kBytes;
  if (int64_t number = 0; absl::SimpleAtoi(cell, &number)) return Kind::kIntegers;
  if (std::ranges::all_of(cell, absl::ascii_isdigit)) return Kind::kBytes;
  if (!table.NumberIn(cell)) return Kind::kBytes;
  return ParseDecimal(cell) ? Kind::kFloats : Kind::kIntegers;
}

absl::Status AddDelimitedRows(const Header& header, Table& table) {
  for (const std::string& name : header.names) {
    LADLE_RETURN_IF_ERROR(table.AddColumn(name).status());
  }
  Cells cells;
  for (Cursor cursor = header.rows; cursor.FindRow();) {
    const int line = cursor.line();
    LADLE_RETURN_IF_ERROR(AtLine(line, cursor.Take(header.separator, cells)));
    LADLE_RETURN_IF_ERROR(AtLine(line, header.Fit(cells)));
    // Files that were joined have a header each.
    if (cells == header.names) continue;
    table.StartRow(line);
    for (int column = 0; column < std::ssize(cells); ++column) {
      if (cells[column].empty()) continue;
      table.Add(column, cells[column], KindOfCell(cells[column], table));
    }
  }
  return absl::OkStatus();
}

// Where a space parts an image's path from a PNG's, or npos. Either may hold spaces too.
size_t SpaceBeforeMask(std::string_view line) {
  if (ExtensionOf(line) != "png") return std::string_view::npos;
  size_t space = line.find(' ');
  while (space != std::string_view::npos && !HasImageExtension(line.substr(0, space))) {
    space = line.find(' ', space + 1);
  }
  return space;
}

absl::StatusOr<Table> TableOfMapRows(const std::string& path, std::string_view text) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<MapRow> rows, ParseMapRows(text));
  // One file may be called "a.jpg copy.png", so it takes every row to tell.
  const bool has_masks = std::ranges::all_of(rows, [](const MapRow& row) {
    return !row.label && SpaceBeforeMask(row.path) != std::string_view::npos;
  });
  Table table(path, has_masks ? Table::Form::kDelimited : Table::Form::kMapFile, '\0');
  LADLE_RETURN_IF_ERROR(table.AddColumn("path").status());
  if (has_masks) LADLE_RETURN_IF_ERROR(table.AddColumn("mask").status());
  if (rows[0].label) LADLE_RETURN_IF_ERROR(table.AddColumn("label").status());
  for (const MapRow& row : rows) {
    const std::string_view paths = row.path;
    const size_t end = has_masks ? SpaceBeforeMask(paths) : paths.size();
    table.StartRow(row.line);
    table.Add(0, paths.substr(0, end), Kind::kBytes);
    if (has_masks) table.Add(1, absl::StripAsciiWhitespace(paths.substr(end)), Kind::kBytes);
    if (row.label) table.Add(1, absl::AlphaNum(*row.label).Piece(), Kind::kIntegers);
  }
  return table;
}

absl::Status AddJsonLines(std::string_view text, Table& table) {
  PlainRecord record;
  for (Cursor cursor(text); cursor.FindRow(); cursor.SkipLine()) {
    record.Clear();
    LADLE_RETURN_IF_ERROR(AtLine(cursor.line(), AddPythonJsonFields(cursor.PeekLine(), record)));
    table.StartRow(cursor.line());
    for (const std::string_view key : record.Keys()) {
      if (!key.empty())
        LADLE_RETURN_IF_ERROR(AtLine(cursor.line(), table.AddField(record, key, key)));
    }
  }
  return absl::OkStatus();
}

// A path may start with a brace too, as in {1F3A}.jpg.
bool IsJson(std::string_view text) {
  Cursor cursor(text);
  if (!cursor.FindRow()) return false;
  std::string_view line = absl::StripPrefix(cursor.PeekLine(), "[");
  if (line.empty()) return true;
  if (!absl::ConsumePrefix(&line, "{")) return false;
  line = absl::StripLeadingAsciiWhitespace(line);
  return line.empty() || line.find_first_of("\"'}") == 0;
}

absl::StatusOr<Table> Parse(const std::string& path, std::string_view text,
                            const std::vector<std::string>& expected) {
  using enum Table::Form;
  LADLE_RETURN_IF_ERROR(CheckIsText(text));
  const bool is_json = IsJson(text) || ExtensionOf(path) == "jsonl";
  const std::optional<Header> header = is_json ? std::nullopt : FindHeader(text, expected);
  if (!is_json && !header) return TableOfMapRows(path, text);
  Table table(path, header ? kDelimited : kJsonLines, header ? header->separator : '\0');
  if (!header) {
    const absl::Status status = AddJsonLines(text, table);
    if (IsBadRecord(status)) return Invalid(status.message(), "; JSON Lines has an object a line");
    LADLE_RETURN_IF_ERROR(status);
  } else {
    LADLE_RETURN_IF_ERROR(AddDelimitedRows(*header, table));
  }
  if (table.num_rows() == 0) return Invalid("it lists no image");
  return table;
}

}  // namespace

absl::StatusOr<Table> ParseTable(const std::string& path, std::string_view text,
                                 const std::vector<std::string>& expected) {
  absl::StatusOr<Table> table = Parse(path, text, expected);
  if (!absl::IsInvalidArgument(table.status())) return table;
  const std::string_view cause = table.status().message();
  return absl::DataLossError(absl::StrCat(path, cause.starts_with("line") ? ", " : ": ", cause));
}

bool NamesItsColumns(std::string_view start, const std::vector<std::string>& expected) {
  return IsJson(start) || FindHeader(start, expected).has_value();
}

}  // namespace ladle
