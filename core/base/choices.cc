#include "core/base/choices.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "core/base/status.h"

namespace ladle {
namespace {

constexpr size_t kMaxListed = 60;
constexpr size_t kMaxComparedBytes = 100;

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const bool same = absl::ascii_tolower(letter) == absl::ascii_tolower(b[j]);
      const size_t best = std::min({diagonal + (same ? 0 : 1), row[j] + 1, row[j + 1] + 1});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

}  // namespace

bool SameName(std::string_view a, std::string_view b) {
  return absl::EqualsIgnoreCase(absl::StrReplaceAll(a, {{"_", ""}}),
                                absl::StrReplaceAll(b, {{"_", ""}}));
}

std::string QuotedList(const std::vector<std::string>& names) {
  if (names.empty()) return "none";
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMaxListed); ++i) {
    absl::StrAppend(&list, i == 0 ? "" : ", ", Quoted(names[i]));
  }
  if (names.size() > kMaxListed)
    absl::StrAppend(&list, " and ", names.size() - kMaxListed, " more");
  return list;
}

std::string UnknownName(std::string_view kind, std::string_view name,
                        std::vector<std::string> choices) {
  std::ranges::sort(choices);
  const std::string_view compared = name.substr(0, kMaxComparedBytes);
  const size_t near = std::max<size_t>(1, (compared.size() + 2) / 3);
  const std::string* nearest = nullptr;
  size_t least = near + 1;
  for (const std::string& choice : choices) {
    size_t distance = EditDistance(compared, choice);
    // People shorten names: batch_size for global_batch_size.
    if (compared.size() >= 4 && absl::StrContainsIgnoreCase(choice, compared)) {
      distance = std::min(distance, near);
    }
    if (distance < least) {
      least = distance;
      nearest = &choice;
    }
  }
  return absl::StrCat("unknown ", kind, " ", Quoted(name),
                      nearest != nullptr ? absl::StrCat("; did you mean ", Quoted(*nearest), "?")
                                         : absl::StrCat("; known: ", QuotedList(choices)));
}

}  // namespace ladle
