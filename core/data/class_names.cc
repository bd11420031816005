#include "core/data/class_names.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/text_table.h"
#include "core/storage/file_system.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

constexpr size_t kMaxListBytes = 256 << 20;
// Under `class_order: number`, every number below the highest takes a name.
constexpr int kMaxClassNumber = 10'000'000;
constexpr std::string_view kDigits = "0123456789";

bool IsNumber(std::string_view name) {
  return !name.empty() && name.find_first_not_of(kDigits) == std::string_view::npos;
}

// Sorts as timm's `natural_key` does: letters in lower case, and runs of digits by their value.
std::string NaturalKey(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    std::string_view digits = name.substr(0, name.find_first_not_of(kDigits));
    if (digits.empty()) key += absl::ascii_tolower(name[0]);
    name.remove_prefix(std::max<size_t>(digits.size(), 1));
    if (digits.empty()) continue;
    digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
    // The zero byte ends the text before the number, and a longer number is a greater one.
    absl::StrAppend(&key, std::string(1, '\0'), absl::Dec(digits.size(), absl::kZeroPad10), digits);
  }
  return key;
}

ClassNames InNaturalOrder(const std::set<std::string>& names) {
  std::multimap<std::string, std::string_view> sorted;
  for (const std::string& name : names) sorted.emplace(NaturalKey(name), name);
  ClassNames ordered;
  ordered.reserve(names.size());
  for (const auto& [key, name] : sorted) ordered.emplace_back(name);
  return ordered;
}

absl::StatusOr<ClassNames> AtTheirNumbers(const std::set<std::string>& names) {
  ClassNames ordered;
  for (const std::string& name : names) {
    size_t number = 0;
    if (!IsNumber(name) || !absl::SimpleAtoi(name, &number) || number > kMaxClassNumber) {
      return Invalid("class_order is `number`, but the class ", Quoted(name),
                     " is no number from 0 to ", kMaxClassNumber);
    }
    if (number >= ordered.size()) ordered.resize(number + 1);
    if (!ordered[number].empty()) {
      return Invalid("class_order is `number`, but the classes ", Quoted(ordered[number]), " and ",
                     Quoted(name), " are the same number");
    }
    ordered[number] = name;
  }
  for (size_t i = 0; i < ordered.size(); ++i) {
    if (ordered[i].empty()) ordered[i] = absl::StrCat(i);
  }
  return ordered;
}

// Whether all the names have a number after the same start, as '7', 'class_7' and '7 wren' may.
bool CountTheirClasses(const std::set<std::string>& names) {
  const std::string_view first = *names.begin();
  const size_t digit = first.find_first_of(kDigits);
  return digit != std::string_view::npos && std::ranges::all_of(names, [&](const auto& name) {
           return name.find_first_of(kDigits) == digit && name.starts_with(first.substr(0, digit));
         });
}

absl::Status CheckOrdersAgree(const std::set<std::string>& names) {
  if (names.empty() || !CountTheirClasses(names)) return absl::OkStatus();
  const ClassNames natural = InNaturalOrder(names);
  const absl::StatusOr<ClassNames> numbered = AtTheirNumbers(names);
  const auto give = [&](const std::string& name) {
    return absl::StrCat("the names of its classes are numbers, which can be ordered in several ",
                        "ways; give the dataset `class_order: text` to make ", Quoted(name),
                        " class ", std::distance(names.begin(), names.find(name)));
  };
  const char* const or_number = ", or `class_order: number` if each name is its class";
  if (const auto name = std::ranges::mismatch(names, natural).in1; name != names.end()) {
    return Invalid(give(*name), " as torchvision does, ", numbered.ok() ? "" : "or ",
                   "`class_order: natural` to make it class ",
                   std::ranges::find(natural, *name) - natural.begin(), " as timm does",
                   numbered.ok() ? or_number : "");
  }
  if (!numbered.ok() || *numbered == natural) return absl::OkStatus();
  return Invalid(give(*std::ranges::mismatch(names, *numbered).in1), " as torchvision and timm do",
                 or_number);
}

absl::StatusOr<ClassNames> ParseClassNames(std::string_view text) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> lines, LinesOf(text));
  ClassNames names;
  for (const std::string_view line : lines) {
    if (!line.empty()) names.emplace_back(line);
  }
  if (names.empty()) return Invalid("it names no class");
  return names;
}

std::filesystem::path RealPath(const std::string& path) {
  return FileSystem::Of(path).RealPath(path);
}

absl::StatusOr<ClassNames> SubfoldersOf(const std::string& path) {
  LADLE_ASSIGN_OR_RETURN(std::vector<FolderEntry> entries, ListFolder(path));
  ClassNames names;
  for (FolderEntry& entry : entries) {
    if (entry.is_folder) names.push_back(std::move(entry.name));
  }
  return names;
}

// Cuts each line down to the part that `names` have, if they do not have the whole lines.
ClassNames WithoutOtherWords(const ClassNames& lines, const std::set<std::string>& names) {
  ClassNames first_words;
  ClassNames rests;
  bool are_counted = true;
  for (const std::string_view line : lines) {
    const size_t end = std::min(line.find_first_of(" \t,;:"), line.size());
    first_words.emplace_back(line.substr(0, end));
    rests.emplace_back(line.substr(std::min(line.find_first_not_of(" \t,;:", end), line.size())));
    // A class's number is its line, so numbers before the names must only count the lines.
    const size_t from = first_words[0] == "1" ? 1 : 0;
    are_counted &= first_words.back() == absl::StrCat(first_words.size() - 1 + from);
  }
  const auto has_all = [&](const ClassNames& list) {
    return std::ranges::includes(std::set(list.begin(), list.end()), names);
  };
  if (has_all(lines)) return lines;
  if (are_counted && has_all(rests)) return rests;
  return has_all(first_words) ? first_words : lines;
}

}  // namespace

absl::StatusOr<ClassNames> OrderClasses(const std::set<std::string>& names,
                                        const v1::Dataset& spec) {
  if (spec.class_order() == v1::Dataset::CLASS_ORDER_NATURAL) return InNaturalOrder(names);
  if (spec.class_order() == v1::Dataset::CLASS_ORDER_NUMBER) return AtTheirNumbers(names);
  if (!spec.has_class_order()) LADLE_RETURN_IF_ERROR(CheckOrdersAgree(names));
  return ClassNames(names.begin(), names.end());
}

absl::StatusOr<ClassNames> ReadClassNames(const std::string& path) {
  if (IsFolder(path)) return SubfoldersOf(path);
  LADLE_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, kMaxListBytes));
  return At(path, ParseClassNames(text));
}

absl::StatusOr<ClassNames> ReadClassesFrom(const std::string& path,
                                           const std::set<std::string>& names,
                                           const v1::Dataset& spec) {
  LADLE_ASSIGN_OR_RETURN(ClassNames listed, At("classes_from", ReadClassNames(path)));
  if (IsFolder(path)) return OrderClasses({listed.begin(), listed.end()}, spec);
  listed = WithoutOtherWords(listed, names);
  // Stating label_offset vouches for the first line.
  if (!spec.has_label_offset() && !path.ends_with(kClassListEnd)) {
    LADLE_RETURN_IF_ERROR(At(path, CheckHasNoTitle(listed, names)));
  }
  return listed;
}

absl::StatusOr<ClassNames> JoinClassLists(const std::set<std::string>& paths) {
  std::map<std::string, ClassNames> lists;
  ClassNames longest;
  for (const std::string& path : paths) {
    // The names only describe the labels, so the shards can do without them. But an outage must not
    // let lists that disagree go unnoticed.
    absl::StatusOr<ClassNames> listed = ReadClassNames(path);
    if (absl::IsUnavailable(listed.status())) return listed;
    ClassNames names = std::move(listed).value_or(ClassNames());
    if (names.empty() || names == longest) continue;
    for (const auto& [other, theirs] : lists) {
      if (const auto difference = FindRenumberedClass(theirs, names)) {
        return Invalid(other, " and ", path, " number their classes differently: ", *difference,
                       "; pack them with the same --classes");
      }
    }
    if (names.size() > longest.size()) longest = names;
    lists.emplace(path, std::move(names));
  }
  for (const auto& [path, names] : lists) {
    if (!std::equal(names.begin(), names.end(), longest.begin())) return ClassNames();
  }
  return longest;
}

std::optional<std::string> FindRenumberedClass(const ClassNames& a, const ClassNames& b) {
  absl::flat_hash_map<std::string_view, size_t> in_b;
  for (size_t i = 0; i < b.size(); ++i) in_b.emplace(b[i], i);
  for (size_t i = 0; i < a.size(); ++i) {
    const auto found = in_b.find(a[i]);
    // Two classes may share a name, as ImageNet's cranes do.
    if (found == in_b.end() || (i < b.size() && a[i] == b[i])) continue;
    return absl::StrCat(Quoted(a[i]), " is class ", i, " in one and ", found->second,
                        " in the other");
  }
  return std::nullopt;
}

absl::Status CheckHasNoTitle(const ClassNames& listed, const std::set<std::string>& folders) {
  constexpr std::array kTitleWords = {"#", "class", "label", "categor", "name", "synset", "wnid"};
  const auto has_folder = [&](const std::string& name) { return folders.contains(name); };
  const auto is_in_first = [&](const char* word) {
    return absl::StrContainsIgnoreCase(listed.front(), word);
  };
  if (folders.empty() || has_folder(listed.front())) return absl::OkStatus();
  // A title is not numbered like the line after it, as n01 is like n02.
  if (listed.size() > 1 && CountTheirClasses({listed[0], listed[1]})) return absl::OkStatus();
  const bool only_it_has_none =
      listed.size() > 1 && std::all_of(listed.begin() + 1, listed.end(), has_folder);
  if (!only_it_has_none && std::ranges::none_of(kTitleWords, is_in_first)) return absl::OkStatus();
  return Invalid("its first line, ", Quoted(listed.front()), ", has no images; remove it if it is ",
                 "a title; if it is class 0, state label_offset: 0");
}

absl::Status CheckOutsideTree(const std::string& folder, const std::string& tree) {
  const std::string below = RealPath(folder).lexically_relative(RealPath(tree));
  // A dot starts both the way out and a hidden folder.
  if (below.empty() || below.starts_with('.')) return absl::OkStatus();
  return Invalid(folder, " lies among the class folders of ", tree,
                 " and would count as a class; move it out of that tree");
}

}  // namespace ladle
