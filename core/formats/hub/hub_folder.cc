#include "core/formats/hub/hub_folder.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/shard_name.h"
#include "core/data/split_choice.h"
#include "core/formats/hub/dataset_card.h"
#include "core/storage/listing.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

using Paths = std::vector<std::string>;
using PathsByName = std::map<std::string, Paths>;

// As in data/CONFIG/SPLIT/. A card may name any place.
constexpr int kMaxDepth = 3;
constexpr int kMaxDepthWithCard = 8;
constexpr std::string_view kCardName = "README.md";
constexpr size_t kMaxCardBytes = 64 << 20;

// Looks for shards in a folder and below it.
struct Search {
  absl::Status Visit(const std::string& folder, int depth = 0) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, input.List(folder));
    const size_t before = found.files.size();
    for (const FolderEntry& entry : entries) {
      if (entry.is_folder) continue;
      if (is_shard(entry.name)) found.files.push_back(JoinPath(folder, entry.name));
      found.has_card |= depth == 0 && entry.name == kCardName;
      found.met_images |= HasImageExtension(entry.name);
      found.met_tars |= ExtensionOf(WithoutCompression(entry.name)) == "tar";
    }
    if (found.files.size() == before) --barren_folders;
    if (depth == (found.has_card ? kMaxDepthWithCard : kMaxDepth)) return absl::OkStatus();
    for (const FolderEntry& entry : entries) {
      if (barren_folders <= 0 || (stops_at_images && found.met_images && !found.has_card)) break;
      if (entry.is_folder) LADLE_RETURN_IF_ERROR(Visit(JoinPath(folder, entry.name), depth + 1));
    }
    return absl::OkStatus();
  }

  const Input& input;
  ShardTest is_shard;
  // How many more folders without a shard it may list.
  int barren_folders = std::numeric_limits<int>::max();
  bool stops_at_images = false;

  FolderSurvey found = {};
};

// All but the last are the words by which Hugging Face knows a split.
bool NamesASplit(std::string_view name) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"train", "training", "validation", "valid", "dev", "val",
                                       "test", "testing", "eval", "evaluation", "holdout"});
  return std::ranges::any_of(kWords, [&](std::string_view word) { return HasWord(name, word); });
}

// A file's name without its numbers and its extension.
std::string SeriesOf(std::string_view path) {
  const std::string_view name = WithoutCompression(NameOf(path));
  // Spark puts a random id after each part's number.
  if (name.starts_with("part-0")) return "part";
  if (const auto numbered = NumberedName::Parse(name)) {
    return std::string(numbered->before.substr(0, numbered->before.find_last_not_of("-_.") + 1));
  }
  const std::string_view stem = name.substr(0, name.rfind('.'));
  return std::string(stem.substr(0, stem.find_last_not_of(kBetweenWords) + 1));
}

// The files of each split, by the folder that holds the splits, which Hugging Face calls a config.
std::map<std::string, PathsByName> SortIntoSplits(const Paths& files) {
  PathsByName folders;
  std::set<std::string_view> parents_of_splits;
  for (const std::string& path : files) {
    folders[std::string(FolderOf(path))].push_back(path);
    if (NamesASplit(NameOf(FolderOf(path)))) parents_of_splits.insert(FolderOf(FolderOf(path)));
  }
  std::map<std::string, PathsByName> configs;
  for (const auto& [folder, paths] : folders) {
    PathsByName series;
    for (const std::string& path : paths) series[SeriesOf(path)].push_back(path);
    const std::string name(NameOf(folder));
    const bool names_tell = std::ranges::any_of(KeysOf(series), NamesASplit) ||
                            (series.size() > 1 && std::ranges::any_of(paths, [](const auto& path) {
                               return NumberedName::Parse(NameOf(path)).has_value();
                             }));
    const bool names_repeat_folder = series.size() == 1 && HasWord(series.begin()->first, name);
    if (parents_of_splits.contains(FolderOf(folder)) && (!names_tell || names_repeat_folder)) {
      configs[std::string(FolderOf(folder))][name] = paths;
    } else if (names_tell || series.size() > 1 || NumberedName::Parse(NameOf(paths[0]))) {
      for (auto& [split, its_paths] : series) configs[folder][split] = std::move(its_paths);
    } else {
      configs[folder]["train"] = paths;
    }
  }
  return configs;
}

// Each upload of the older kind has new hashes in its names, so an earlier one may still be there.
absl::Status CheckNumbersDiffer(const Paths& paths) {
  std::map<std::string, std::string_view> first_by_number;
  for (const std::string& path : paths) {
    const auto name = NumberedName::Parse(NameOf(path));
    if (!name) continue;
    const auto [first, is_new] = first_by_number.emplace(
        absl::StrCat(FolderOf(path), "/", name->before, name->number, "/", name->total), path);
    if (is_new) continue;
    return absl::DataLossError(absl::StrCat(first->second, " and ", NameOf(path),
                                            " are the same shard, so one is probably out of date ",
                                            "or a copy; remove it"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Paths> PathsOfSplit(const PathsByName& splits, const std::string& wanted) {
  const absl::StatusOr<Paths> names = ChooseSplits(KeysOf(splits), wanted, SplitMatch::kAnyWord);
  if (!names.ok() && wanted.empty()) {
    return Invalid(names.status().message(),
                   ", or input_path to a glob of the files that are meant");
  }
  LADLE_RETURN_IF_ERROR(names.status());
  Paths chosen;
  for (const std::string& name : *names) {
    std::ranges::copy(splits.at(name), std::back_inserter(chosen));
  }
  return chosen;
}

absl::StatusOr<Paths> ChooseByNames(const Paths& files, const std::string& split) {
  const auto configs = SortIntoSplits(files);
  if (configs.size() == 1) return PathsOfSplit(configs.begin()->second, split);
  return Invalid("holds shards in several folders, which may be different configs; set input_path ",
                 "to one of ", QuotedList(KeysOf(configs)),
                 ", or to a glob of the files that are meant");
}

absl::StatusOr<std::vector<Subset>> ReadCard(const std::string& folder) {
  const std::string path = JoinPath(folder, kCardName);
  LADLE_ASSIGN_OR_RETURN(const std::string card, ReadTextFile(path, kMaxCardBytes));
  return ParseDatasetCard(card, path);
}

Paths Matching(const Paths& files, const std::string& folder, const Paths& patterns) {
  const size_t start = JoinPath(folder, "x").size() - 1;
  Paths matches;
  for (const std::string& path : files) {
    const auto fits = [&](auto& pattern) {
      return MatchesCardPattern(pattern, path.substr(start));
    };
    if (std::ranges::any_of(patterns, fits)) matches.push_back(path);
  }
  return matches;
}

// People often download just one subset. Null if `stated` is empty and none has any of the `files`.
absl::StatusOr<const Subset*> ChooseSubset(const std::vector<Subset>& subsets,
                                           const std::string& stated, const Paths& files,
                                           const std::string& folder) {
  std::map<std::string, const Subset*> choices;
  for (const Subset& subset : subsets) {
    const auto has_files = [&](const auto& split) {
      return !Matching(files, folder, split.second).empty();
    };
    if (!stated.empty() || std::ranges::any_of(subset.splits, has_files)) {
      choices.emplace(subset.name, &subset);
    }
  }
  if (!stated.empty()) {
    if (choices.contains(stated)) return choices.at(stated);
    if (choices.empty()) return Invalid("no README.md lists `configs` here; remove subset");
    return absl::NotFoundError(UnknownName("subset", stated, KeysOf(choices)));
  }
  if (choices.size() <= 1) return choices.empty() ? nullptr : choices.begin()->second;
  const auto is_default = [](const auto& choice) { return choice.second->is_default; };
  if (std::ranges::count_if(choices, is_default) == 1) {
    return std::ranges::find_if(choices, is_default)->second;
  }
  return Invalid("its README.md lists the subsets ", QuotedList(KeysOf(choices)),
                 "; choose one, as in `subset: ", choices.begin()->first, "`");
}

absl::StatusOr<Paths> ChooseByCard(const Subset& subset, const std::string& split,
                                   const Paths& files, const std::string& folder) {
  PathsByName splits = subset.splits;
  // Without `split`, those that were not downloaded are no choice.
  const auto is_absent = [&](auto& each) { return Matching(files, folder, each.second).empty(); };
  if (split.empty() && !std::ranges::all_of(splits, is_absent)) std::erase_if(splits, is_absent);
  const bool names_tell = splits.contains("");
  LADLE_ASSIGN_OR_RETURN(const Paths patterns, PathsOfSplit(splits, names_tell ? "" : split));
  Paths chosen;
  for (const std::string& pattern : patterns) {
    const Paths matches = Matching(files, folder, {pattern});
    if (matches.empty()) {
      return absl::NotFoundError(absl::StrCat("its README.md lists ", Quoted(pattern),
                                              ", which matches no shard; download those files"));
    }
    chosen.insert(chosen.end(), matches.begin(), matches.end());
  }
  return names_tell ? ChooseByNames(chosen, split) : chosen;
}

}  // namespace

absl::StatusOr<FolderSurvey> GlanceAtFolder(const Input& input, const std::string& folder,
                                            ShardTest is_shard) {
  Search search = {
      .input = input, .is_shard = is_shard, .barren_folders = 8, .stops_at_images = true};
  LADLE_RETURN_IF_ERROR(search.Visit(folder));
  return std::move(search.found);
}

absl::StatusOr<bool> ListsSubsets(const std::string& folder) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<Subset> subsets, ReadCard(folder));
  return !subsets.empty();
}

absl::StatusOr<Paths> FindInHubFolder(const Input& input, const std::string& folder,
                                      ShardTest is_shard) {
  const v1::Dataset& spec = input.spec;
  Search search = {input, is_shard};
  LADLE_RETURN_IF_ERROR(search.Visit(folder));
  const Paths& files = search.found.files;
  if (files.empty()) return files;
  std::vector<Subset> subsets;
  if (search.found.has_card) {
    LADLE_ASSIGN_OR_RETURN(subsets, ReadCard(folder));
  }
  LADLE_ASSIGN_OR_RETURN(const Subset* subset,
                         At(folder, ChooseSubset(subsets, spec.subset(), files, folder)));
  LADLE_ASSIGN_OR_RETURN(
      Paths chosen,
      At(folder, subset == nullptr ? ChooseByNames(files, spec.split())
                                   : ChooseByCard(*subset, spec.split(), files, folder)));
  LADLE_RETURN_IF_ERROR(CheckNumbersDiffer(chosen));
  return chosen;
}

absl::StatusOr<Paths> FilesOfSplit(const Paths& files, const std::string& split) {
  if (split.empty()) return files;
  Paths chosen;
  for (const auto& [folder, splits] : SortIntoSplits(files)) {
    LADLE_ASSIGN_OR_RETURN(const Paths found, At(folder, PathsOfSplit(splits, split)));
    chosen.insert(chosen.end(), found.begin(), found.end());
  }
  return chosen;
}

}  // namespace ladle
