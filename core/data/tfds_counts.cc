#include "core/data/tfds_counts.h"

#include <simdjson.h>

#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/data/shard_name.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

constexpr std::string_view kInfoName = "dataset_info.json";
// Old releases put statistics of every feature into the file.
constexpr size_t kMaxInfoBytes = 64 << 20;

using CountsBySplit = std::map<std::string, std::vector<int64_t>, std::less<>>;

// Protobuf writes such numbers as text, and other writers of the file may not. -1 if it is neither.
int64_t CountIn(simdjson::dom::element value) {
  int64_t count = 0;
  std::string_view text;
  if (value.get(count) == simdjson::SUCCESS) return count;
  return value.get(text) == simdjson::SUCCESS && absl::SimpleAtoi(text, &count) ? count : -1;
}

// The shards can do without the file, so whatever is wrong with it only leaves splits out.
absl::StatusOr<CountsBySplit> ReadCounts(std::string_view folder) {
  const absl::StatusOr<std::string> text =
      ReadWholeFile(JoinPath(folder, kInfoName), kMaxInfoBytes);
  if (absl::IsUnavailable(text.status())) return text.status();
  CountsBySplit counts;
  simdjson::dom::parser parser;
  simdjson::dom::array splits;
  if (!text.ok() || parser.parse(*text)["splits"].get(splits) != simdjson::SUCCESS) return counts;
  for (const simdjson::dom::element split : splits) {
    std::string_view name;
    simdjson::dom::array lengths;
    if (split["name"].get(name) != simdjson::SUCCESS ||
        split["shardLengths"].get(lengths) != simdjson::SUCCESS) {
      continue;
    }
    std::vector<int64_t>& of_split = counts[std::string(name)];
    for (const simdjson::dom::element length : lengths) of_split.push_back(CountIn(length));
  }
  return counts;
}

}  // namespace

absl::StatusOr<std::optional<Shortcut>> ShortcutByTfdsCounts(const Split& split) {
  Shortcut shortcut = {.counted_by = std::string(kInfoName)};
  std::map<std::string_view, CountsBySplit> by_folder;
  for (const std::string& path : split.shards) {
    // TFDS writes NAME-SPLIT.tfrecord-00003-of-00008, and NAME has no dash.
    const std::optional<NumberedName> name = NumberedName::Parse(NameOf(path));
    std::string_view series = name ? name->before : "";
    if (!name || !name->ending.empty() || !absl::ConsumeSuffix(&series, ".tfrecord-")) {
      return std::nullopt;
    }
    const auto [folder, is_new] = by_folder.try_emplace(FolderOf(path));
    if (is_new) {
      LADLE_ASSIGN_OR_RETURN(folder->second, ReadCounts(folder->first));
    }
    const auto counts = folder->second.find(series.substr(series.find('-') + 1));
    if (counts == folder->second.end() || std::ssize(counts->second) != name->total ||
        name->number >= name->total) {
      return std::nullopt;
    }
    shortcut.counts.push_back(counts->second[name->number]);
  }
  return shortcut;
}

}  // namespace ladle
