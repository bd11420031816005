#include "core/records/shard_folder.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/records/class_names.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr auto kOtherTfdsFormats =
    std::to_array<std::string_view>({"array_record", "riegeli", "parquet"});
constexpr auto kShardExtensions =
    std::to_array<std::string_view>({"tfrecord", "tfrecords", "tfrec", "record", "records"});

struct ShardName {
  std::string split;
  // For a name like train-00003-of-00008: "train", 3 and 8.
  std::string series = {};
  int number = 0;
  int total = 0;
};

std::string_view WithoutCompression(std::string_view name) {
  for (const std::string_view end : {".gz", ".zlib"}) absl::ConsumeSuffix(&name, end);
  return name;
}

// TFDS writes NAME-SPLIT.tfrecord-00003-of-00008, and others SPLIT-00003-of-00008 or
// SPLIT.tfrecord.
std::optional<ShardName> ParseShardName(std::string_view name) {
  name = WithoutCompression(name);
  const bool has_extension = std::ranges::count(kShardExtensions, ExtensionOf(name)) > 0;
  if (has_extension) name = name.substr(0, name.rfind('.'));
  ShardName shard;
  const size_t of = name.rfind("-of-");
  const size_t start = name.substr(0, of).find_last_not_of(kDigits) + 1;
  if (of == std::string_view::npos || !absl::SimpleAtoi(name.substr(of + 4), &shard.total) ||
      !absl::SimpleAtoi(name.substr(start, of - start), &shard.number)) {
    if (!has_extension) return std::nullopt;
    return ShardName{std::string(name.substr(0, name.find_last_not_of("0123456789-_.") + 1))};
  }
  std::string_view split = name.substr(0, std::max<size_t>(start, 1) - 1);
  shard.series = split;
  if (const size_t dot = split.find('.'); dot != std::string_view::npos) {
    split = split.substr(0, dot);
    split = split.substr(split.find('-') + 1);
  }
  shard.split = split;
  return shard;
}

std::optional<std::array<int, 3>> ParseVersion(std::string_view name) {
  const std::vector<std::string_view> parts = absl::StrSplit(name, '.');
  std::array<int, 3> version = {};
  if (parts.size() != version.size()) return std::nullopt;
  for (size_t i = 0; i < version.size(); ++i) {
    if (!absl::SimpleAtoi(parts[i], &version[i])) return std::nullopt;
  }
  return version;
}

// Empty if there is none.
std::string NewestVersion(const std::vector<FolderEntry>& entries) {
  std::string newest;
  for (const FolderEntry& entry : entries) {
    if (entry.is_folder && ParseVersion(entry.name) > ParseVersion(newest)) newest = entry.name;
  }
  return newest;
}

std::vector<std::string> FilesIfAnyIsAShard(const std::string& folder,
                                            const std::vector<FolderEntry>& entries) {
  const auto is_shard = [](const FolderEntry& entry) {
    return !entry.is_folder && ParseShardName(entry.name);
  };
  std::vector<std::string> paths;
  if (std::ranges::none_of(entries, is_shard)) return paths;
  for (const FolderEntry& entry : entries) {
    if (!entry.is_folder) paths.push_back(JoinPath(folder, entry.name));
  }
  return paths;
}

absl::Status CheckOneSeries(const std::vector<std::string>& shards) {
  std::map<std::string_view, std::pair<std::string, std::string_view>> first_in_folder;
  for (const std::string& path : shards) {
    const std::string series = ParseShardName(NameOf(path)).value_or(ShardName()).series;
    if (std::ranges::count(kOtherTfdsFormats, ExtensionOf(series)) > 0) {
      return Invalid(path, ": is ", ExtensionOf(series),
                     ", not TFRecord; build the dataset with file_format='tfrecord'");
    }
    const auto& [first_series, first] =
        first_in_folder.try_emplace(FolderOf(path), series, NameOf(path)).first->second;
    if (series == first_series) continue;
    return Invalid(FolderOf(path), ": ", Quoted(first), " and ", Quoted(NameOf(path)),
                   " are of different sets of shards; name the one to read by a glob");
  }
  return absl::OkStatus();
}

// A sentence for each set that has a gap, or that would give records twice.
std::vector<std::string> FindFlaws(const std::vector<std::string>& shards) {
  std::map<std::string, std::map<int, std::set<int>>> numbers_by_series_and_total;
  std::map<std::string_view, std::string_view> by_plain_name;
  std::vector<std::string> flaws;
  for (const std::string& path : shards) {
    const std::string_view twin =
        by_plain_name.emplace(WithoutCompression(path), path).first->second;
    if (twin != path && flaws.empty()) {
      flaws.push_back(absl::StrCat(path, ": looks like a copy of ", Quoted(NameOf(twin)),
                                   ", so its records would count twice"));
    }
    const ShardName name = ParseShardName(NameOf(path)).value_or(ShardName());
    if (name.total == 0) continue;
    numbers_by_series_and_total[JoinPath(FolderOf(path), name.series)][name.total].insert(
        name.number);
  }
  for (const auto& [series, sets] : numbers_by_series_and_total) {
    const auto& [total, numbers] = *sets.begin();
    if (sets.size() > 1) {
      flaws.push_back(absl::StrCat(series, ": has shards of a set of ", total, " and of a set of ",
                                   sets.rbegin()->first, ", so one may be out of date"));
    } else if (std::ssize(numbers) < total) {
      flaws.push_back(absl::StrCat(series, ": only ", numbers.size(), " of its ", total,
                                   " shards are among the files"));
    }
  }
  return flaws;
}

// Where `ladle pack` would have listed the classes of these shards.
std::set<std::string> ClassListsOf(const std::vector<std::string>& shards) {
  std::set<std::string> lists;
  for (const std::string& path : shards) {
    const auto name = ParseShardName(NameOf(path));
    if (!name) continue;
    lists.insert(JoinPath(
        FolderOf(path), absl::StrCat(name->total > 0 ? name->series : name->split, kClassListEnd)));
  }
  return lists;
}

}  // namespace

bool DescribesShards(std::string_view path) {
  const std::string_view name = NameOf(path);
  return name == "dataset_info.json" || name == "features.json" || name.ends_with(kClassListEnd);
}

absl::StatusOr<std::vector<std::string>> ListShardFolder(const std::string& folder) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, ListFolder(folder));
  std::vector<std::string> paths = FilesIfAnyIsAShard(folder, entries);
  if (!paths.empty()) return paths;
  if (const std::string version = NewestVersion(entries); !version.empty()) {
    LADLE_ASSIGN_OR_RETURN(const auto inner, ListFolder(JoinPath(folder, version)));
    return FilesIfAnyIsAShard(JoinPath(folder, version), inner);
  }
  // A dataset's configs, or datasets, lie one level above their versions.
  std::vector<std::string> configs;
  for (const FolderEntry& entry : entries) {
    if (entry.is_folder && entry.name != "downloads") configs.push_back(entry.name);
  }
  if (configs.empty()) return paths;
  LADLE_ASSIGN_OR_RETURN(const auto first, ListFolder(JoinPath(folder, configs[0])));
  if (NewestVersion(first).empty()) return paths;
  LADLE_ASSIGN_OR_RETURN(paths, ListShardFolder(JoinPath(folder, configs[0])));
  if (paths.empty() || configs.size() == 1) return paths;
  return Invalid(folder, ": holds several TFDS datasets or configs; add one of ",
                 QuotedList(configs), " to input_path");
}

absl::StatusOr<Split> ChooseSplit(const std::vector<std::string>& paths, const std::string& name,
                                  std::string_view label_key) {
  const std::string folder(FolderOf(paths.at(0)));
  std::map<std::string, std::vector<std::string>> splits;
  std::vector<std::string> others;
  for (const std::string& path : paths) {
    if (const auto shard = ParseShardName(NameOf(path))) {
      splits[shard->split].push_back(path);
    } else if (!DescribesShards(path) && ExtensionOf(path) != "json") {
      others.emplace_back(NameOf(path));
    }
  }
  if (splits.empty())
    return absl::NotFoundError(folder + ": no file is named like a split's shard");
  if (name.empty() && splits.size() > 1) {
    return Invalid(folder, ": holds the splits ", QuotedList(KeysOf(splits)),
                   "; set split to one of them");
  }
  if (absl::StrContains(name, '[')) {
    return Invalid("split ", Quoted(name), ": slices are not supported; name a whole split");
  }
  Split chosen;
  const std::string& wanted = name.empty() ? splits.begin()->first : name;
  for (const std::string_view part : absl::StrSplit(wanted, '+')) {
    const auto split = splits.find(std::string(absl::StripAsciiWhitespace(part)));
    if (split == splits.end()) {
      return absl::NotFoundError(
          absl::StrCat(folder, ": ", UnknownName("split", part, KeysOf(splits))));
    }
    LADLE_RETURN_IF_ERROR(CheckOneSeries(split->second));
    if (const std::vector<std::string> flaws = FindFlaws(split->second); !flaws.empty()) {
      return absl::DataLossError(flaws[0] +
                                 "; put that right, or name the files to read by a glob");
    }
    chosen.shards.insert(chosen.shards.end(), split->second.begin(), split->second.end());
  }
  const std::set<std::string> packed = ClassListsOf(chosen.shards);
  for (const std::string& path : paths) {
    std::string_view owner = NameOf(path);
    if (!absl::ConsumeSuffix(&owner, kClassListEnd)) continue;
    if (owner == wanted || owner == label_key || packed.contains(path))
      chosen.class_lists.insert(path);
  }
  if (!others.empty()) {
    chosen.warnings.push_back(absl::StrCat(folder, ": files that are not named like shards are ",
                                           "passed over: ", QuotedList(others)));
  }
  return chosen;
}

Split TakeAsNamed(const std::vector<std::string>& shards) {
  return {shards, ClassListsOf(shards), FindFlaws(shards)};
}

}  // namespace ladle
