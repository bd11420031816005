#include "core/formats/webdataset/tar_folder.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/data/json_fields.h"
#include "core/data/shard_checks.h"
#include "core/data/shard_name.h"
#include "core/data/split_choice.h"
#include "core/formats/hub/hub_folder.h"
#include "core/storage/listing.h"
#include "core/storage/text_file.h"

namespace ladle {
namespace {

constexpr std::string_view kInfoName = "_info.json";
constexpr size_t kMaxInfoBytes = 64 << 20;

using Splits = std::map<std::string, TarSplit>;

absl::StatusOr<Splits> ParseInfo(std::string_view text, std::string_view folder) {
  PlainRecord info;
  LADLE_RETURN_IF_ERROR(AddJsonFields(absl::StripPrefix(text, "\xef\xbb\xbf"), info));
  Splits splits;
  for (const std::string_view key : info.Keys()) {
    std::string_view name = key;
    if (!absl::ConsumePrefix(&name, "splits/") || !absl::ConsumeSuffix(&name, "/filenames"))
      continue;
    const auto key_of = [&](std::string_view part) { return absl::StrCat("splits/", name, part); };
    TarSplit& split = splits[std::string(name)];
    split.label_key = info.Bytes(key_of("/alt_label")).value_or("");
    LADLE_ASSIGN_OR_RETURN(const std::vector<std::string_view> files, info.Strings(key));
    const auto lengths = info.Int64s(key_of("/shard_lengths")).value_or(Record::Integers());
    for (size_t i = 0; i < files.size(); ++i) {
      const std::string& path = split.files.shards.emplace_back(JoinPath(folder, files[i]));
      // With a label of its own, a split may count only the samples that have one.
      if (lengths.size() == files.size() && split.label_key.empty()) {
        split.lengths[path] = lengths[i];
      }
    }
    std::ranges::sort(split.files.shards);
  }
  return splits;
}

// Empty if the folder has no such file, or it lists no tars.
absl::StatusOr<Splits> ReadInfo(std::string_view folder) {
  const std::string path = JoinPath(folder, kInfoName);
  const absl::StatusOr<std::string> text = ReadTextFile(path, kMaxInfoBytes);
  if (absl::IsNotFound(text.status())) return Splits();
  LADLE_RETURN_IF_ERROR(text.status());
  absl::StatusOr<Splits> splits = ParseInfo(*text, folder);
  if (!IsBadRecord(splits.status())) return splits;
  return absl::DataLossError(absl::StrCat(path, ": ", splits.status().message()));
}

absl::StatusOr<TarSplit> TarsOfSplit(const Splits& splits, const v1::Dataset& spec) {
  LADLE_ASSIGN_OR_RETURN(const auto names, ChooseSplits(KeysOf(splits), spec.split()));
  TarSplit chosen;
  std::set<std::string> label_keys;
  for (const std::string& name : names) {
    const auto& [files, lengths, label_key] = splits.at(name);
    if (files.shards.empty()) return Invalid("lists no tars for split ", Quoted(name));
    chosen.files.shards.insert(chosen.files.shards.end(), files.shards.begin(), files.shards.end());
    chosen.lengths.insert(lengths.begin(), lengths.end());
    label_keys.insert(chosen.label_key = label_key);
  }
  if (label_keys.size() > 1 && spec.label_field_key().empty()) {
    return Invalid("these splits keep their labels in different fields; set label_field_key");
  }
  return chosen;
}

// For tars that the config names itself. Several splits may list the same tars with different
// labels, and then `cls` is the label unless one of those splits is asked for.
absl::Status DescribeFrom(const Splits& splits, const v1::Dataset& spec, TarSplit& named) {
  const std::set<std::string> paths(named.files.shards.begin(), named.files.shards.end());
  std::map<std::string, std::string> label_keys;
  for (const auto& [name, split] : splits) {
    named.lengths.insert(split.lengths.begin(), split.lengths.end());
    for (const std::string& path : split.files.shards) {
      if (!paths.contains(path)) continue;
      std::string& key = label_keys.emplace(path, split.label_key).first->second;
      if (key != split.label_key) key.clear();
    }
  }
  if (label_keys.empty() || !spec.label_field_key().empty()) return absl::OkStatus();
  named.label_key = label_keys.begin()->second;
  for (const auto& [path, key] : label_keys) {
    if (key == named.label_key) continue;
    return Invalid("these tars keep their labels in different fields; set label_field_key");
  }
  return absl::OkStatus();
}

// A glob may take in the table and the statistics that img2dataset writes beside each tar.
bool IsCompanion(const std::string& path) {
  return ExtensionOf(path) == "parquet" || ExtensionOf(path) == "json";
}

}  // namespace

bool HasTarExtension(std::string_view path) {
  return std::ranges::count(kTarExtensions, ExtensionOf(WithoutCompression(path))) > 0;
}

absl::StatusOr<TarSplit> FindTars(const Input& input) {
  const bool is_folder = input.IsFolder(input.paths[0]);
  const std::string folder(is_folder ? input.paths[0] : FolderOf(input.paths[0]));
  const std::string info = JoinPath(folder, kInfoName);
  LADLE_ASSIGN_OR_RETURN(const Splits splits, ReadInfo(folder));
  const bool takes_whole_folder =
      is_folder ? input.paths.size() == 1 : std::ranges::count(input.paths, info) > 0;
  if (!splits.empty() && takes_whole_folder) {
    return At(info, TarsOfSplit(splits, input.spec));
  }

  if (is_folder && input.paths.size() == 1) {
    LADLE_ASSIGN_OR_RETURN(const FolderSurvey survey,
                           GlanceAtFolder(input, folder, HasTarExtension));
    LADLE_ASSIGN_OR_RETURN(const bool has_subsets, survey.has_card ? ListsSubsets(folder) : false);
    const bool lie_at_top =
        !survey.files.empty() && survey.files[0] == JoinPath(folder, NameOf(survey.files[0]));
    if (!lie_at_top || has_subsets || !input.spec.subset().empty()) {
      LADLE_ASSIGN_OR_RETURN(const auto found, FindInHubFolder(input, folder, HasTarExtension));
      LADLE_RETURN_IF_ERROR(CheckShardNames(found, input));
      if (!found.empty()) return TarSplit{{found}};
    }
  }

  Input tars = input;
  if (std::ranges::any_of(tars.paths, HasTarExtension)) std::erase_if(tars.paths, IsCompanion);
  if (!splits.empty() && !is_folder && !input.spec.split().empty()) {
    LADLE_ASSIGN_OR_RETURN(TarSplit chosen, At(info, TarsOfSplit(splits, input.spec)));
    const std::set<std::string> named(tars.paths.begin(), tars.paths.end());
    std::erase_if(chosen.files.shards, [&](const auto& path) { return !named.contains(path); });
    if (!chosen.files.shards.empty()) return chosen;
    return Invalid(info, ": split ", Quoted(input.spec.split()), " has no tar of input_path");
  }
  TarSplit split;
  LADLE_ASSIGN_OR_RETURN(split.files, FindShards(tars, kTarExtensions));
  std::erase_if(split.files.passed_over, IsCompanion);
  LADLE_RETURN_IF_ERROR(At(info, DescribeFrom(splits, input.spec, split)));
  return split;
}

}  // namespace ladle
