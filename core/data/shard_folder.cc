#include "core/data/shard_folder.h"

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
#include "core/data/class_names.h"
#include "core/data/file_marks.h"
#include "core/data/shard_checks.h"
#include "core/data/shard_name.h"
#include "core/data/split_choice.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

using Paths = std::vector<std::string>;

struct ShardName {
  std::string split;
  // For a name like train-00003-of-00008: "train" and 8.
  std::string series = {};
  int total = 0;
};

// Kaggle's 00-512x512-798 is the shard's number, the images' size and the count of records.
std::optional<std::string_view> SizeInKaggleName(std::string_view name) {
  const std::vector<std::string_view> parts = absl::StrSplit(name, '-');
  if (parts.size() != 3 || name.find_first_not_of("0123456789-x") != std::string_view::npos ||
      !absl::StrContains(parts[1], 'x')) {
    return std::nullopt;
  }
  return parts[1];
}

// TFDS writes NAME-SPLIT.tfrecord-00003-of-00008, and others SPLIT-00003-of-00008 or
// SPLIT.tfrecord.
std::optional<ShardName> ParseShardName(std::string_view name, ShardExtensions extensions) {
  name = WithoutCompression(name);
  const bool has_extension = std::ranges::count(extensions, ExtensionOf(name)) > 0;
  if (has_extension) name = name.substr(0, name.rfind('.'));
  const std::optional<NumberedName> numbered = NumberedName::Parse(name);
  if (!numbered || !numbered->ending.empty()) {
    if (!has_extension) return std::nullopt;
    if (const auto size = SizeInKaggleName(name)) return ShardName{std::string(*size)};
    return ShardName{std::string(name.substr(0, name.find_last_not_of("0123456789-_.") + 1))};
  }
  ShardName shard = {.split = "", .total = numbered->total};
  std::string_view split = numbered->before.substr(0, numbered->before.size() - 1);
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
                                            const std::vector<FolderEntry>& entries,
                                            ShardExtensions extensions) {
  const auto is_shard = [&](const FolderEntry& entry) {
    return !entry.is_folder && ParseShardName(entry.name, extensions);
  };
  std::vector<std::string> paths;
  if (std::ranges::none_of(entries, is_shard)) return paths;
  for (const FolderEntry& entry : entries) {
    if (!entry.is_folder) paths.push_back(JoinPath(folder, entry.name));
  }
  return paths;
}

absl::Status CheckOneSeries(const Paths& shards, ShardExtensions extensions) {
  std::map<std::string_view, std::pair<std::string, std::string_view>> first_in_folder;
  for (const std::string& path : shards) {
    const std::string series =
        ParseShardName(NameOf(path), extensions).value_or(ShardName()).series;
    const auto& [first_series, first] =
        first_in_folder.try_emplace(FolderOf(path), series, NameOf(path)).first->second;
    if (series == first_series) continue;
    return Invalid(FolderOf(path), ": ", Quoted(first), " and ", Quoted(NameOf(path)),
                   " are of different sets of shards; name the one to read by a glob");
  }
  return absl::OkStatus();
}

// Where `ladle pack` would have listed the classes of these shards.
std::set<std::string> ClassListsOf(const Paths& shards, ShardExtensions extensions) {
  std::set<std::string> lists;
  for (const std::string& path : shards) {
    const auto name = ParseShardName(NameOf(path), extensions);
    if (!name) continue;
    lists.insert(JoinPath(
        FolderOf(path), absl::StrCat(name->total > 0 ? name->series : name->split, kClassListEnd)));
  }
  return lists;
}

// Whether the file describes the shards beside it, as dataset_info.json does.
bool DescribesShards(std::string_view path) {
  const std::string_view name = NameOf(path);
  return name == "dataset_info.json" || name == "features.json" || name.ends_with(kClassListEnd);
}

// The files in `folder`, or in the newest TFDS version below it. Empty unless some are shards.
absl::StatusOr<Paths> ListShardFolder(const Input& input, const std::string& folder,
                                      ShardExtensions extensions) {
  LADLE_ASSIGN_OR_RETURN(const std::vector<FolderEntry> entries, input.List(folder));
  std::vector<std::string> paths = FilesIfAnyIsAShard(folder, entries, extensions);
  if (!paths.empty()) return paths;
  if (const std::string version = NewestVersion(entries); !version.empty()) {
    LADLE_ASSIGN_OR_RETURN(const auto inner, input.List(JoinPath(folder, version)));
    return FilesIfAnyIsAShard(JoinPath(folder, version), inner, extensions);
  }
  // A dataset's configs, or datasets, lie one level above their versions.
  std::vector<std::string> configs;
  for (const FolderEntry& entry : entries) {
    if (entry.is_folder && entry.name != "downloads") configs.push_back(entry.name);
  }
  if (configs.empty()) return paths;
  LADLE_ASSIGN_OR_RETURN(const auto first, input.List(JoinPath(folder, configs[0])));
  if (NewestVersion(first).empty()) return paths;
  LADLE_ASSIGN_OR_RETURN(paths, ListShardFolder(input, JoinPath(folder, configs[0]), extensions));
  if (paths.empty() || configs.size() == 1) return paths;
  return Invalid(folder, ": holds several TFDS datasets or configs; add one of ",
                 QuotedList(configs), " to input_path");
}

absl::StatusOr<Split> ShardsOfSplit(const Paths& paths, const v1::Dataset& spec,
                                    ShardExtensions extensions) {
  const std::string& name = spec.split();
  const std::string label_key = spec.label_field_key().empty() ? "label" : spec.label_field_key();
  const std::string folder(FolderOf(paths.at(0)));
  std::map<std::string, std::vector<std::string>> splits;
  std::vector<std::string> others;
  for (const std::string& path : paths) {
    if (const auto shard = ParseShardName(NameOf(path), extensions)) {
      splits[shard->split].push_back(path);
    } else if (!DescribesShards(path) && ExtensionOf(path) != "json") {
      others.push_back(path);
    }
  }
  if (splits.empty())
    return absl::NotFoundError(folder + ": no file is named like a split's shard");
  LADLE_ASSIGN_OR_RETURN(const Paths names, At(folder, ChooseSplits(KeysOf(splits), name)));
  Split chosen;
  for (const std::string& each : names) {
    const Paths& shards = splits.at(each);
    LADLE_RETURN_IF_ERROR(CheckOneSeries(shards, extensions));
    chosen.shards.insert(chosen.shards.end(), shards.begin(), shards.end());
  }
  const std::string& wanted = name.empty() ? names[0] : name;
  std::string of_objects;
  const std::set<std::string> packed = ClassListsOf(chosen.shards, extensions);
  for (const std::string& path : paths) {
    std::string_view owner = NameOf(path);
    if (!absl::ConsumeSuffix(&owner, kClassListEnd)) continue;
    if (owner == wanted || owner == label_key || packed.contains(path))
      chosen.class_lists.insert(path);
    if (owner == "objects-label" && spec.label_field_key().empty()) of_objects = path;
  }
  // TFDS names the classes of objects so. They stand in only where the images have none.
  if (chosen.class_lists.empty() && !of_objects.empty()) chosen.class_lists.insert(of_objects);
  const std::set<std::string_view> shards(chosen.shards.begin(), chosen.shards.end());
  const auto starts_with_shard = [&](std::string_view path) {
    while (!path.empty() && !shards.contains(path)) path.remove_suffix(1);
    return shards.contains(path);
  };
  for (const std::string& other : others) {
    // A shard's backup or index loses no records, and nor does a file of another split.
    if (starts_with_shard(other)) continue;
    const auto is_named = [&](std::string_view part) {
      return absl::StrContains(NameOf(other), absl::StripAsciiWhitespace(part));
    };
    if (std::ranges::any_of(std::vector<std::string_view>(absl::StrSplit(name, '+')), is_named)) {
      chosen.passed_over.push_back(other);
    }
  }
  return chosen;
}

absl::StatusOr<Split> ListShards(const Input& input, ShardExtensions extensions) {
  const Paths& paths = input.paths;
  if (!input.AreFolders()) {
    if (input.spec.split().empty() && std::ranges::none_of(paths, DescribesShards)) {
      return Split{paths, ClassListsOf(paths, extensions)};
    }
    return ShardsOfSplit(paths, input.spec, extensions);
  }
  Paths files;
  for (const std::string& folder : paths) {
    LADLE_ASSIGN_OR_RETURN(const Paths found, ListShardFolder(input, folder, extensions));
    if (found.empty()) {
      return Invalid(folder, ": is a folder; name the shards in it, as in folder/*, or for ",
                     "images set file_type: image_folder");
    }
    files.insert(files.end(), found.begin(), found.end());
  }
  return ShardsOfSplit(files, input.spec, extensions);
}

}  // namespace

absl::StatusOr<std::string> FirstShard(const Input& input, ShardExtensions extensions) {
  const bool in_folder = input.IsFolder(input.paths[0]);
  Paths found;
  if (in_folder) {
    LADLE_ASSIGN_OR_RETURN(found, ListShardFolder(input, input.paths[0], extensions));
  }
  for (const std::string& path : in_folder ? found : input.paths) {
    if (ParseShardName(NameOf(path), extensions)) return path;
  }
  return in_folder ? "" : input.paths[0];
}

absl::StatusOr<Split> FindShards(const Input& input, ShardExtensions extensions) {
  LADLE_ASSIGN_OR_RETURN(Split split, ListShards(input, extensions));
  LADLE_RETURN_IF_ERROR(CheckShardNames(split.shards, input));
  return split;
}

bool MayStayUnread(const Input& input, const Split& split) {
  return input.spec.labels_dir().empty() && !input.spec.accept_cut_off_shards() &&
         std::ranges::all_of(split.shards, IsBucketPath);
}

absl::StatusOr<ShardSet> OpenSplit(const Input& input, const Split& split,
                                   const ShardFormat& format,
                                   absl::FunctionRef<bool(std::string_view start)> is_shard,
                                   const std::optional<Shortcut>& shortcut) {
  for (const std::string& path : split.passed_over) {
    LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(path));
    if (!is_shard(start)) continue;
    return absl::DataLossError(
        absl::StrCat(path, ": holds records, but is not named like the shards beside it; name the ",
                     "files to read by a glob in input_path, without a split"));
  }
  const OnShardDamage on_damage =
      input.spec.accept_cut_off_shards() ? OnShardDamage::kKeepStart : OnShardDamage::kFail;
  const auto list = [&](const std::string& folder) { return input.List(folder); };
  LADLE_ASSIGN_OR_RETURN(const ShardVersions versions,
                         VersionsOf(split.shards, input.storage, list));
  LADLE_ASSIGN_OR_RETURN(ShardSet shards, ShardSet::Open(versions, format, input.storage, on_damage,
                                                         shortcut ? &*shortcut : nullptr));
  LADLE_RETURN_IF_ERROR(CheckNoShardIsUnwritten(split.shards, shards, input));
  LADLE_RETURN_IF_ERROR(CheckNoShardIsACopy(shards, input));
  return shards;
}

}  // namespace ladle
