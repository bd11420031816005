#include "core/data/split_choice.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/choices.h"
#include "core/base/status.h"

namespace ladle {

bool HasWord(std::string_view name, std::string_view word) {
  const std::vector<std::string_view> words = absl::StrSplit(name, absl::ByAnyChar(kBetweenWords));
  return std::ranges::any_of(words, [&](auto each) { return absl::EqualsIgnoreCase(each, word); });
}

absl::StatusOr<std::vector<std::string>> ChooseSplits(const std::vector<std::string>& offered,
                                                      std::string_view wanted, SplitMatch match) {
  if (wanted.empty()) {
    if (offered.size() == 1) return offered;
    return Invalid("holds the splits ", QuotedList(offered), "; set split to one of them");
  }
  // A folder's name may have any sign in it.
  if (std::ranges::count(offered, wanted) > 0) return std::vector{std::string(wanted)};
  if (absl::StrContains(wanted, '[')) {
    return Invalid("split ", Quoted(wanted), ": slices are not supported; name a whole split, ",
                   "and give the source a `part`");
  }
  std::vector<std::string> chosen;
  for (std::string_view part : absl::StrSplit(wanted, '+')) {
    part = absl::StripAsciiWhitespace(part);
    const bool by_word = match == SplitMatch::kAnyWord && std::ranges::count(offered, part) == 0;
    const size_t before = chosen.size();
    std::ranges::copy_if(offered, std::back_inserter(chosen), [&](const std::string& name) {
      return by_word ? HasWord(name, part) : name == part;
    });
    if (chosen.size() != before + 1)
      return absl::NotFoundError(UnknownName("split", part, offered));
  }
  return chosen;
}

}  // namespace ladle
