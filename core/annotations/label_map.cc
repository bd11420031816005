#include "core/annotations/label_map.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/dynamic_message.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"

namespace ladle {
namespace {

namespace pb = google::protobuf;

constexpr std::string_view kSeparators = ",;\t";

absl::Status AddClass(LabelMap& map, const std::string& name, int64_t id) {
  if (name.empty()) return Invalid("id ", id, " has no name");
  if (id < -1 || id > INT32_MAX) return Invalid(Quoted(name), " cannot have id ", id);
  const int64_t known = map.emplace(name, id).first->second;
  if (known == id) return absl::OkStatus();
  return Invalid(Quoted(name), " has id ", id, " here, but id ", known, " earlier");
}

// Without the blanks around each cell, and without the empty cells that spreadsheets leave at
// either end of a row.
absl::StatusOr<std::vector<std::string>> SplitRow(std::string_view row, char separator) {
  std::vector<std::string> cells(1);
  bool in_quotes = false;
  for (size_t i = 0; i < row.size(); ++i) {
    std::string& cell = cells.back();
    if (row[i] == '"' && in_quotes && row.substr(i).starts_with("\"\"")) {
      cell += row[i++];
    } else if (row[i] == '"' && (in_quotes || cell.empty())) {
      in_quotes = !in_quotes;
    } else if (row[i] == separator && !in_quotes) {
      if (!cell.empty() || cells.size() > 1) cells.emplace_back();
    } else if (in_quotes || !cell.empty() || !absl::ascii_isspace(row[i])) {
      cell += row[i];
    }
  }
  if (in_quotes) return Invalid("a quote is not closed");
  for (std::string& cell : cells) absl::StripTrailingAsciiWhitespace(&cell);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

// A column of numbers that has been through pandas has "1.0".
std::optional<int64_t> AsId(std::string_view cell) {
  int64_t id;
  if (absl::SimpleAtoi(absl::StripSuffix(cell, ".0"), &id)) return id;
  return std::nullopt;
}

bool NamesIdColumn(std::string_view cell) {
  return absl::EndsWithIgnoreCase(cell, "id") || absl::EqualsIgnoreCase(cell, "index");
}

// Reads `id,name` or `name,id` rows. The first that is one settles the separator and the order, and
// a title and a header may stand before it.
class Rows {
 public:
  absl::Status Read(std::string_view row) {
    if (separator_ == 0 && !Recognise(row)) return absl::OkStatus();
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> cells, SplitRow(row, separator_));
    if (cells.empty() || (cells == header_ && !map.empty())) return absl::OkStatus();
    if (cells.size() != 2) {
      return Invalid("expected an id and a name, but ", Quoted(row), " has ", cells.size(),
                     " fields; put a name that holds ", Quoted({&separator_, 1}), " in quotes");
    }
    const std::optional<int64_t> id = AsId(cells[id_column_]);
    if (!id) return Invalid("the id ", Quoted(cells[id_column_]), " is not a whole number");
    return AddClass(map, cells[1 - id_column_], *id);
  }

  LabelMap map;

 private:
  bool Recognise(std::string_view row) {
    // Such as "1a,cat" or "1,": a row with a mistake, which must not pass for a title.
    const size_t first_gap = row.find_first_of(kSeparators);
    const bool like_a_row = first_gap != std::string_view::npos && absl::ascii_isdigit(row[0]) &&
                            !absl::StrContains(row.substr(0, first_gap), ' ');
    for (const char separator : kSeparators) {
      const auto cells = SplitRow(row, separator).value_or(std::vector<std::string>());
      if (cells.size() < 2) continue;
      const bool first = AsId(cells[0]).has_value();
      const bool second = AsId(cells[1]).has_value();
      if (!first && !second) {
        header_ = cells;
        continue;
      }
      const bool header_says_second =
          header_.size() == 2 && NamesIdColumn(header_[1]) && !NamesIdColumn(header_[0]);
      id_column_ = second && (!first || header_says_second) ? 1 : 0;
      separator_ = separator;
      return true;
    }
    if (like_a_row) separator_ = row[first_gap];
    return like_a_row;
  }

  char separator_ = 0;
  int id_column_ = 0;
  std::vector<std::string> header_;
};

absl::StatusOr<LabelMap> ParseRows(std::string_view text) {
  Rows rows;
  for (int line = 1; std::string_view row : absl::StrSplit(text, '\n')) {
    row = absl::StripAsciiWhitespace(row);
    const absl::Status status = row.starts_with("# ") ? absl::OkStatus() : rows.Read(row);
    if (!status.ok()) return At(absl::StrCat("line ", line), status);
    ++line;
  }
  return std::move(rows.map);
}

// The part of the Object Detection API's StringIntLabelMap that matters here.
const pb::Message& ItemsPrototype() {
  static const pb::Message* const kPrototype = [] {
    pb::FileDescriptorProto file;
    CHECK(pb::TextFormat::ParseFromString(
        R"pb(
          name: "label_map.proto"
          message_type {
            name: "LabelMap"
            field { name: "item" number: 1 label: LABEL_REPEATED type_name: "Item" }
          }
          message_type {
            name: "Item"
            field { name: "name" number: 1 type: TYPE_BYTES }
            field { name: "id" number: 2 type: TYPE_INT64 }
            field { name: "display_name" number: 3 type: TYPE_BYTES }
          })pb",
        &file));
    static auto* const pool = new pb::DescriptorPool();
    static auto* const factory = new pb::DynamicMessageFactory();
    return factory->GetPrototype(pool->BuildFile(file)->message_type(0));
  }();
  return *kPrototype;
}

struct FirstError : pb::io::ErrorCollector {
  void RecordError(int line, pb::io::ColumnNumber, absl::string_view message) override {
    status.Update(Invalid("line ", line + 1, ": ", message));
  }
  // Items have other fields, such as keypoints, but at the top a stray name is a misspelt item.
  void RecordWarning(int line, pb::io::ColumnNumber column, absl::string_view message) override {
    if (absl::StrContains(message, "\"LabelMap\"")) RecordError(line, column, message);
  }
  absl::Status status;
};

absl::StatusOr<LabelMap> ParseItems(std::string_view text) {
  const std::unique_ptr<pb::Message> items(ItemsPrototype().New());
  FirstError error;
  pb::TextFormat::ParseInfoTree places;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(&places);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(16);
  if (!parser.ParseFromString(text, items.get())) error.status.Update(Invalid("cannot be parsed"));
  LADLE_RETURN_IF_ERROR(error.status);
  const pb::FieldDescriptor* list = items->GetDescriptor()->field(0);
  const pb::Descriptor& fields = *list->message_type();
  LabelMap map;
  // COCO's map has machine ids as names, and its records the display names.
  LabelMap displayed;
  for (int i = 0; i < items->GetReflection()->FieldSize(*items, list); ++i) {
    const pb::Message& item = items->GetReflection()->GetRepeatedMessage(*items, list, i);
    const pb::Reflection& read = *item.GetReflection();
    const std::string place = absl::StrCat("line ", places.GetLocation(list, i).line + 1);
    if (!read.HasField(item, fields.field(1))) return Invalid(place, ": the item has no id");
    const int64_t id = read.GetInt64(item, fields.field(1));
    const std::string name = read.GetString(item, fields.field(0));
    const std::string display_name = read.GetString(item, fields.field(2));
    LADLE_RETURN_IF_ERROR(At(place, AddClass(map, name.empty() ? display_name : name, id)));
    if (display_name.empty()) continue;
    // One that several classes share identifies none.
    int64_t& displayed_id = displayed.emplace(display_name, id).first->second;
    if (displayed_id != id) displayed_id = INT64_MIN;
  }
  std::erase_if(displayed, [](const auto& entry) { return entry.second == INT64_MIN; });
  map.merge(displayed);
  return map;
}

bool HasItems(std::string_view text) {
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    if (!absl::ConsumePrefix(&line, "item")) return false;
    line = absl::StripLeadingAsciiWhitespace(line);
    return line.empty() || line.find_first_of("{<:") == 0;
  }
  return false;
}

}  // namespace

absl::StatusOr<LabelMap> ParseLabelMap(std::string_view text) {
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");
  // Names in another encoding would match none of the records'.
  if (text.find('\0') != std::string_view::npos || AsUtf8(text) != text) {
    return Invalid("is not UTF-8 text; save it as that");
  }
  LADLE_ASSIGN_OR_RETURN(LabelMap map, HasItems(text) ? ParseItems(text) : ParseRows(text));
  if (!map.empty()) return map;
  return Invalid("has no classes; write rows such as `1,cat`, or `item { id: 1 name: 'cat' }`");
}

}  // namespace ladle
