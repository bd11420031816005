#include "core/formats/table/path_template.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"

namespace ladle {

absl::StatusOr<PathTemplate> PathTemplate::Parse(std::string_view text, bool is_of_masks) {
  constexpr size_t kMaxWidth = 64;
  absl::Status malformed =
      is_of_masks ? Invalid(Quoted(text), " must name something between braces, as in ",
                            "\"masks/{stem}.png\", where {stem} is the image's name")
                  : Invalid("image_path is ", Quoted(text),
                            ", but must name a column between braces, as in ",
                            "\"train/{id}.jpg\", or \"train/{id:06}.jpg\" to pad it with zeros");
  PathTemplate parsed;
  for (size_t open = 0; (open = text.find_first_of("{}")) != std::string_view::npos;) {
    const size_t close = text.find_first_of("{}", open + 1);
    if (text[open] != '{' || close == std::string_view::npos || text[close] != '}')
      return malformed;
    std::string_view name = text.substr(open + 1, close - open - 1);
    size_t width = 0;
    if (const size_t colon = name.rfind(":0"); colon != std::string_view::npos) {
      const std::string_view digits = absl::StripSuffix(name.substr(colon + 1), "d");
      if (!absl::SimpleAtoi(digits, &width) || width > kMaxWidth) return malformed;
      name = name.substr(0, colon);
    }
    if (name.empty()) return malformed;
    parsed.gaps_.push_back({std::string(text.substr(0, open)), std::string(name), width});
    text.remove_prefix(close + 1);
  }
  if (parsed.gaps_.empty()) return malformed;
  parsed.end_ = text;
  return parsed;
}

PathTemplate PathTemplate::Of(std::string column) {
  PathTemplate whole;
  whole.gaps_.push_back({"", std::move(column)});
  return whole;
}

std::vector<std::string> PathTemplate::Names() const {
  std::vector<std::string> names(gaps_.size());
  std::ranges::transform(gaps_, names.begin(), &Gap::name);
  return names;
}

absl::StatusOr<std::string> PathTemplate::Fill(
    absl::FunctionRef<absl::StatusOr<std::string>(std::string_view name)> value_of) const {
  std::string path;
  for (const auto& [before, name, width] : gaps_) {
    LADLE_ASSIGN_OR_RETURN(const std::string value, value_of(name));
    path += before;
    path.append(std::max(width, value.size()) - value.size(), '0');
    path += value;
  }
  path += end_;
  std::ranges::replace(path, '\\', '/');
  return path;
}

absl::StatusOr<std::string> PathTemplate::Fill(const Table& table, int64_t row,
                                               const std::vector<int>& columns) const {
  auto next = columns.begin();
  return Fill([&](std::string_view name) -> absl::StatusOr<std::string> {
    const int wanted = *next++;
    std::string_view value;
    int count = 0;
    table.ForEachValue(row, [&](int column, std::string_view text) {
      if (column != wanted || text.empty()) return;
      value = text;
      ++count;
    });
    if (count == 1) return std::string(value);
    return Invalid("the image's path needs one value in column ", Quoted(name),
                   ", but the row has ", count);
  });
}

}  // namespace ladle
