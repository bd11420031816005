#include "core/tools/review/csv_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace ladle {
namespace {

// Whether the letters may be part of a number, a time or an English date, as in 1e5 or 3-Mar.
bool IsPartOfValue(std::string_view word) {
  static constexpr std::array<std::string_view, 5> kMarks = {"e", "t", "z", "am", "pm"};
  static constexpr std::array<std::string_view, 12> kMonths = {
      "january", "february", "march",     "april",   "may",      "june",
      "july",    "august",   "september", "october", "november", "december"};
  if (word.size() < 3) {
    return std::ranges::any_of(kMarks, [&](auto m) { return absl::EqualsIgnoreCase(m, word); });
  }
  return std::ranges::any_of(kMonths, [&](auto m) { return absl::StartsWithIgnoreCase(m, word); });
}

bool LooksLikeValue(std::string_view text) {
  if (absl::EqualsIgnoreCase(text, "true") || absl::EqualsIgnoreCase(text, "false")) return true;
  // A file's extension settles it at once, so the words are taken from the end.
  for (size_t end = text.size(); end > 0;) {
    size_t start = end;
    while (start > 0 && absl::ascii_isalpha(text[start - 1])) --start;
    if (start < end && !IsPartOfValue(text.substr(start, end - start))) return false;
    end = start == 0 ? 0 : start - 1;
  }
  return std::ranges::any_of(text, absl::ascii_isdigit);
}

bool NeedsApostrophe(std::string_view text) {
  // Spreadsheets skip white space before a formula, and East Asian ones take full-width signs.
  static constexpr std::array<std::string_view, 4> kWideSigns = {"\uFF1D", "\uFF0B", "\uFF0D",
                                                                 "\uFF20"};
  return static_cast<unsigned char>(text[0]) <= ' ' || absl::StrContains("=+-@#'", text[0]) ||
         std::ranges::any_of(kWideSigns, [&](auto sign) { return text.starts_with(sign); }) ||
         LooksLikeValue(text);
}

// A spreadsheet in another locale may split at any of these, and so start a cell in mid-text.
bool IsSeparator(char c) { return c == ',' || c == ';' || c == '|' || c == '\t'; }

void AppendCell(std::string_view text, std::string& out) {
  if (text.empty()) return;
  const bool guarded = NeedsApostrophe(text);
  const auto needs_quotes = [](char c) {
    return IsSeparator(c) || c == '"' || static_cast<unsigned char>(c) <= ' ';
  };
  if (!guarded && std::ranges::none_of(text, needs_quotes)) {
    out += text;
    return;
  }
  out += guarded ? "\"'" : "\"";
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

template <typename Number>
  requires std::is_arithmetic_v<Number>
void AppendCell(Number value, std::string& out) {
  if (std::isnan(value)) return;
  std::array<char, 32> digits = {};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
}

class CsvWriter final : public TableWriter {
 public:
  explicit CsvWriter(Sink sink) : sink_(std::move(sink)) {}

  absl::Status Write(std::span<const TableColumn> columns, size_t rows) override {
    text_.clear();
    if (!std::exchange(has_header_, true)) AppendHeader(columns);
    for (size_t row = 0; row < rows; ++row) {
      for (const TableColumn& column : columns) {
        const size_t width = std::max(column.list_size, 1);
        const auto append = [&](auto values) {
          for (const auto& value : values.subspan(row * width, width)) {
            AppendCell(value, text_);
            text_ += ',';
          }
        };
        std::visit(append, column.values);
      }
      EndRow();
    }
    return sink_(text_);
  }

  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  void AppendHeader(std::span<const TableColumn> columns) {
    // Without this mark, Excel reads the file in the system's old code page.
    text_ += "\uFEFF";
    for (const TableColumn& column : columns) {
      if (column.list_size == 0) absl::StrAppend(&text_, column.name, ",");
      for (int i = 0; i < column.list_size; ++i) absl::StrAppend(&text_, column.name, "_", i, ",");
    }
    EndRow();
  }

  // Takes the place of the last cell's comma.
  void EndRow() {
    text_.back() = '\r';
    text_ += '\n';
  }

  const Sink sink_;
  std::string text_;
  bool has_header_ = false;
};

}  // namespace

std::unique_ptr<TableWriter> MakeCsvWriter(TableWriter::Sink sink) {
  return std::make_unique<CsvWriter>(std::move(sink));
}

}  // namespace ladle
