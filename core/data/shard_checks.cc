#include "core/data/shard_checks.h"

#include <algorithm>
#include <functional>
#include <map>

#include "absl/strings/ascii.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/shard_name.h"
#include "core/storage/glob.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

// A name may claim billions of shards, and each one that is absent has to be matched.
constexpr int kMaxShardNumber = 1 << 20;

// Whether one glob or folder of the config takes in all these paths, or would if they existed.
using TakenTogether = std::function<bool(const std::vector<std::string>& paths)>;

TakenTogether TakenTogetherBy(const Input& input) {
  if (input.AreFolders()) return [](const auto&) { return true; };
  const auto& patterns = input.spec.input_path();
  return std::bind_front(&Globs::OneMatches, Globs({patterns.begin(), patterns.end()}, input.base));
}

// The shards of one numbered set, by number.
using NumberedSet = std::map<int, std::string>;
using SetsByFolder = std::map<std::string_view, NumberedSet>;

absl::Status CopyError(const std::string& copy, const std::string& original,
                       std::string_view likeness) {
  return absl::DataLossError(absl::StrCat(copy, ": ", likeness, " ", original,
                                          ", so records would count twice; remove one of them, or ",
                                          "leave it out with a narrower glob in input_path"));
}

// A copy's name goes on from its original's, as x.gz, x.bak and "x (1)" do. `paths` are sorted.
absl::Status CheckNoNameIsACopy(const std::vector<std::string>& paths,
                                const TakenTogether& together) {
  for (auto original = paths.begin(); original != paths.end(); ++original) {
    const auto numbered = NumberedName::Parse(NameOf(*original));
    for (auto copy = original + 1; copy != paths.end() && copy->starts_with(*original); ++copy) {
      const bool is_same_shard = numbered ? !absl::ascii_isdigit((*copy)[original->size()])
                                          : WithoutCompression(*copy) == *original;
      if (is_same_shard && together({*original, *copy})) {
        return CopyError(*copy, *original, "looks like a copy of");
      }
    }
  }
  return absl::OkStatus();
}

// `folders` hold the set between them.
absl::Status CheckNoGap(const NumberedSet& set, const std::vector<std::string_view>& folders,
                        const TakenTogether& together) {
  // The lowest number is the one that shows whether numbers are padded with zeros.
  const NumberedName name =
      NumberedName::Parse(NameOf(set.begin()->second)).value_or(NumberedName());
  // Most writers count from 0 and some from 1.
  const int first = set.contains(name.total) && !set.contains(0) ? 1 : 0;
  for (int number = first; number - first < std::min(name.total, kMaxShardNumber); ++number) {
    if (set.contains(number)) continue;
    for (const std::string_view folder : folders) {
      const std::string path = JoinPath(folder, name.WithNumber(number));
      if (!together({path})) continue;
      return absl::DataLossError(absl::StrCat(
          path, " is missing: the set has only ", set.size(), " of its ", name.total,
          " shards; restore it, or to read a part on purpose, list those shards in input_path or ",
          "give a glob that matches no others"));
    }
  }
  return absl::OkStatus();
}

// Folders whose numbers overlap hold a set each. Otherwise one set is spread over them.
absl::Status CheckNoGaps(const SetsByFolder& sets, const TakenTogether& together) {
  NumberedSet joined;
  std::vector<std::string_view> folders;
  size_t count = 0;
  for (const auto& [folder, set] : sets) {
    joined.insert(set.begin(), set.end());
    folders.push_back(folder);
    count += set.size();
  }
  if (count == joined.size()) return CheckNoGap(joined, folders, together);
  for (const auto& [folder, set] : sets) LADLE_RETURN_IF_ERROR(CheckNoGap(set, {folder}, together));
  return absl::OkStatus();
}

// Shards that differ only in their numbers were written as separate shards, whatever they hold.
bool AreNumberedApart(std::string_view a, std::string_view b) {
  const auto without_digits = [](std::string_view name) {
    std::string rest(name);
    std::erase_if(rest, absl::ascii_isdigit);
    return rest;
  };
  return a != b && without_digits(a) == without_digits(b);
}

}  // namespace

absl::Status CheckShardNames(std::vector<std::string> paths, const Input& input) {
  const TakenTogether together = TakenTogetherBy(input);
  std::ranges::sort(paths);
  paths.erase(std::ranges::unique(paths).begin(), paths.end());
  LADLE_RETURN_IF_ERROR(CheckNoNameIsACopy(paths, together));

  std::map<std::pair<std::string_view, int>, SetsByFolder> by_name_and_total;
  // A shard of each size of set that was seen under a folder and a name.
  std::map<std::string, std::map<int, std::string>> sizes_seen;
  for (const std::string& path : paths) {
    const auto name = NumberedName::Parse(NameOf(path));
    if (!name) continue;
    by_name_and_total[{name->before, name->total}][FolderOf(path)].emplace(name->number, path);
    auto& seen = sizes_seen[JoinPath(FolderOf(path), name->before)];
    for (const auto& [total, other] : seen) {
      if (total == name->total || !together({other, path})) continue;
      return absl::DataLossError(absl::StrCat(
          other, " and ", NameOf(path), " are of a set of ", total, " and of a set of ",
          name->total,
          ", so one set is probably out of date; remove it, or give input_path a glob ",
          "for each set that is meant, such as ",
          Quoted(absl::StrCat(name->before, "*", name->after))));
    }
    seen.emplace(name->total, path);
  }
  for (const auto& [key, sets] : by_name_and_total) {
    LADLE_RETURN_IF_ERROR(CheckNoGaps(sets, together));
  }
  return absl::OkStatus();
}

absl::Status CheckNoShardIsUnwritten(const std::vector<std::string>& paths, const ShardSet& shards,
                                     const Input& input) {
  const Manifest& manifest = shards.manifest();
  // A writer that has fewer records than shards must leave some empty.
  if (input.spec.accept_cut_off_shards() || manifest.num_records < std::ssize(paths)) {
    return absl::OkStatus();
  }
  const TakenTogether together = TakenTogetherBy(input);
  for (size_t i = 0; i < paths.size(); ++i) {
    if (manifest.shard_sizes[i] > 0 || !together({paths[i]})) continue;
    // A compressed shard that holds nothing still has a header, which shows that it was finished.
    LADLE_ASSIGN_OR_RETURN(const FileInfo stored, At(paths[i], StatFile(paths[i])));
    if (stored.size > 0) continue;
    return absl::DataLossError(absl::StrCat(
        paths[i], " has no bytes, as after a failed copy, though the other shards hold ",
        manifest.num_records, " records; restore it, or if it is meant to be empty, set ",
        "accept_cut_off_shards: true"));
  }
  return absl::OkStatus();
}

absl::Status CheckNoShardIsACopy(const ShardSet& shards, const Input& input) {
  const TakenTogether together = TakenTogetherBy(input);
  std::map<uint64_t, std::string> first_by_content;

  for (size_t i = 0; const ShardSet::Summary& summary : shards.summaries()) {
    const std::string& path = shards.paths()[i++];
    if (summary.records == 0) continue;
    const std::string& first = first_by_content.emplace(summary.identity, path).first->second;
    if (first != path && !AreNumberedApart(NameOf(first), NameOf(path)) &&
        together({first, path})) {
      return CopyError(path, first, "holds the same records as");
    }
  }
  return absl::OkStatus();
}

}  // namespace ladle
