#include "core/formats/parquet/parquet_folder.h"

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
#include "core/data/file_marks.h"
#include "core/data/shard_checks.h"
#include "core/data/shard_name.h"
#include "core/formats/parquet/library.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

using Paths = std::vector<std::string>;
using PathsByName = std::map<std::string, Paths>;

// As in data/CONFIG/SPLIT/.
constexpr int kMaxDepth = 3;
constexpr std::string_view kSeparators = "-._= 0123456789";

bool HasParquetName(std::string_view path) {
  const std::string extension = ExtensionOf(path);
  return extension == "parquet" || extension == "parq" || extension == "pq";
}

// What writers leave beside their files, and a glob takes in with them.
bool IsCompanion(std::string_view path) {
  const std::string extension = ExtensionOf(path);
  return extension == "md" || extension == "json" || extension == "crc" ||
         (NameOf(path).starts_with('_') && !HasParquetName(path));
}

// Looks for Parquet files in a folder and below it.
struct Search {
  absl::Status Visit(const std::string& folder, int depth = 0) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, input.List(folder));
    const size_t before = files.size();
    for (const FolderEntry& entry : entries) {
      if (entry.is_folder) continue;
      if (HasParquetName(entry.name)) files.push_back(JoinPath(folder, entry.name));
      has_card |= depth == 0 && entry.name == "README.md";
      met_images |= HasImageExtension(entry.name);
      met_tars |= ExtensionOf(WithoutCompression(entry.name)) == "tar";
    }
    if (files.size() == before) --barren_folders;
    if (depth == kMaxDepth) return absl::OkStatus();
    for (const FolderEntry& entry : entries) {
      if (barren_folders <= 0 || (stops_at_images && met_images && !has_card)) break;
      if (entry.is_folder) LADLE_RETURN_IF_ERROR(Visit(JoinPath(folder, entry.name), depth + 1));
    }
    return absl::OkStatus();
  }

  const Input& input;
  // How many more folders without a Parquet file it may list.
  int barren_folders = std::numeric_limits<int>::max();
  bool stops_at_images = false;

  Paths files = {};
  bool has_card = false;
  bool met_images = false;
  bool met_tars = false;
};

bool HasWord(std::string_view name, std::string_view word) {
  const std::vector<std::string_view> words = absl::StrSplit(name, absl::ByAnyChar(kSeparators));
  return std::ranges::any_of(words, [&](auto each) { return absl::EqualsIgnoreCase(each, word); });
}

// These are the words by which Hugging Face knows a split.
bool NamesASplit(std::string_view name) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"train", "training", "validation", "valid", "dev", "val",
                                       "test", "testing", "eval", "evaluation"});
  return std::ranges::any_of(kWords, [&](std::string_view word) { return HasWord(name, word); });
}

// A file's name without its numbers and its extension.
std::string SeriesOf(std::string_view path) {
  const std::string_view name = NameOf(path);
  if (const auto numbered = NumberedName::Parse(name)) {
    return std::string(numbered->before.substr(0, numbered->before.find_last_not_of("-_.") + 1));
  }
  const std::string_view stem = name.substr(0, name.rfind('.'));
  return std::string(stem.substr(0, stem.find_last_not_of(kSeparators) + 1));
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
    } else if (names_tell || NumberedName::Parse(NameOf(paths[0]))) {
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

// `wanted` may join several splits with '+', and may be empty if there is only one.
absl::StatusOr<Paths> ChooseSplit(const PathsByName& splits, const std::string& wanted) {
  if (wanted.empty()) {
    if (splits.size() == 1) return splits.begin()->second;
    return Invalid("holds the splits ", QuotedList(KeysOf(splits)), "; set split to one of them");
  }
  if (absl::StrContains(wanted, '[')) {
    return Invalid("split ", Quoted(wanted), ": slices are not supported; name a whole split, ",
                   "and give the source a `part`");
  }
  Paths chosen;
  for (std::string_view part : absl::StrSplit(wanted, '+')) {
    part = absl::StripAsciiWhitespace(part);
    // `train` also stands for mnist-train, unless it could stand for another split too.
    Paths matches = KeysOf(splits);
    const bool is_exact = splits.contains(std::string(part));
    std::erase_if(matches,
                  [&](auto& name) { return is_exact ? name != part : !HasWord(name, part); });
    if (matches.size() != 1) return absl::NotFoundError(UnknownName("split", part, KeysOf(splits)));
    const Paths& paths = splits.at(matches[0]);
    chosen.insert(chosen.end(), paths.begin(), paths.end());
  }
  return chosen;
}

absl::StatusOr<Paths> FindInFolder(const Input& input, const std::string& folder,
                                   const std::string& split) {
  Search search = {input};
  LADLE_RETURN_IF_ERROR(search.Visit(folder));
  if (search.files.empty()) return absl::NotFoundError(folder + ": holds no .parquet file");
  const auto configs = SortIntoSplits(search.files);
  if (configs.size() > 1) {
    return Invalid(folder, ": holds Parquet files in several folders, which may be different ",
                   "configs; set input_path to one of ", QuotedList(KeysOf(configs)),
                   ", or to a glob of the files that are meant");
  }
  LADLE_ASSIGN_OR_RETURN(Paths paths, At(folder, ChooseSplit(configs.begin()->second, split)));
  return paths;
}

}  // namespace

absl::StatusOr<bool> AreParquetFiles(const Input& input) {
  const auto first = std::ranges::find_if_not(input.paths, IsCompanion);
  if (first == input.paths.end()) return false;
  if (!input.IsFolder(*first)) {
    // By its name too, so that a Git LFS pointer or an empty file gets this format's error.
    if (HasParquetName(*first)) return true;
    if (HasImageExtension(*first)) return false;
    LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(*first));
    return start.starts_with(kParquetMark);
  }
  // A tree of images is not searched to its end.
  Search search = {.input = input, .barren_folders = 8, .stops_at_images = true};
  LADLE_RETURN_IF_ERROR(search.Visit(*first));
  // img2dataset writes a table beside each tar, and people keep tables beside their images. A
  // repository of Hugging Face's may have pictures for its card.
  const auto is_named_as_data = [&](const std::string& path) {
    return NumberedName::Parse(NameOf(path)) ||
           (search.has_card && FolderOf(path) != *first && NameOf(path) != "metadata.parquet");
  };
  return !search.files.empty() && !search.met_tars &&
         (!search.met_images || std::ranges::any_of(search.files, is_named_as_data));
}

absl::StatusOr<Split> FindParquetFiles(const Input& input) {
  const std::string& split = input.spec.split();
  Paths shards;
  Paths files;
  for (const std::string& path : input.paths) {
    if (input.IsFolder(path)) {
      LADLE_ASSIGN_OR_RETURN(const Paths found, FindInFolder(input, path, split));
      LADLE_RETURN_IF_ERROR(CheckNumbersDiffer(found));
      shards.insert(shards.end(), found.begin(), found.end());
    } else if (input.paths.size() == 1 || !IsCompanion(path)) {
      files.push_back(path);
    }
  }
  if (split.empty()) {
    shards.insert(shards.end(), files.begin(), files.end());
  } else {
    for (const auto& [folder, splits] : SortIntoSplits(files)) {
      LADLE_ASSIGN_OR_RETURN(const Paths found, At(folder, ChooseSplit(splits, split)));
      shards.insert(shards.end(), found.begin(), found.end());
    }
  }
  if (shards.empty()) return absl::NotFoundError("input_path matches no Parquet file");
  LADLE_RETURN_IF_ERROR(CheckShardNames(shards, input));
  return Split{shards};
}

}  // namespace ladle
