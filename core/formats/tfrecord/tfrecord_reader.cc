#include "core/formats/tfrecord/tfrecord_reader.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/data/class_names.h"
#include "core/data/shard_folder.h"
#include "core/data/shard_reader.h"
#include "core/data/tfds_counts.h"
#include "core/formats/tfrecord/example.h"
#include "core/formats/tfrecord/framing.h"
#include "core/formats/tfrecord/tfds_features.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

constexpr std::string_view kPackedLabelKey = "image/class/label";

// Only `ladle pack` starts with these keys in this order and ends with the image; TensorFlow sorts
// or scatters them. Released shards bear no other mark.
bool IsPacked(const Record& record) {
  constexpr auto kPackedKeys = std::to_array<std::string_view>(
      {"image/filename", "image/format", "image/height", "image/width", kPackedLabelKey});
  const std::vector<std::string_view> keys = record.Keys();
  return keys.size() > kPackedKeys.size() && keys.back() == "image/encoded" &&
         std::equal(kPackedKeys.begin(), kPackedKeys.end(), keys.begin());
}

// The shards of one set differ only in the first number of their names.
std::string SetOf(std::string shard) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t name = shard.size() - NameOf(shard).size();
  const size_t number = std::min(shard.find_first_of(kDigits, name), shard.size());
  return shard.erase(number, shard.find_first_not_of(kDigits, number) - number);
}

// Who wrote the labels is of no concern if they are not in a field that classes usually have, or if
// an offset moves them and they have no names by which to match them.
bool MayMixCountings(const v1::Dataset& spec, const Declarations& declared) {
  const std::string& key = spec.label_field_key();
  if (!key.empty() && std::ranges::count(declared.label_keys, key) == 0) return false;
  return spec.label_offset() == 0 || !declared.class_names.empty();
}

class TfRecordReader final : public ShardReader {
 public:
  static ReaderOrError Open(const Input& input, const Split& split) {
    std::optional<Shortcut> shortcut;
    if (MayStayUnread(input, split)) {
      LADLE_ASSIGN_OR_RETURN(shortcut, ShortcutByTfdsCounts(split));
    }
    LADLE_ASSIGN_OR_RETURN(ShardSet shards, OpenSplit(input, split, TfRecordFormat(input.storage),
                                                      StartsWithHeader, shortcut));
    std::unique_ptr<TfRecordReader> reader(new TfRecordReader(std::move(shards)));
    Declarations& declared = reader->declarations_;
    declared.identity_key = "image/filename";
    LADLE_ASSIGN_OR_RETURN(declared.class_names, JoinClassLists(split.class_lists));
    LADLE_ASSIGN_OR_RETURN(declared.pngs_hold_floats, HasFloatImages(input.spec, split.shards[0]));
    if (MayMixCountings(input.spec, declared)) {
      LADLE_RETURN_IF_ERROR(reader->FindPackedSets(input.storage.index_threads));
    }
    return reader;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted, ReadBuffer& buffer) const override {
    LADLE_ASSIGN_OR_RETURN(const std::string_view payload, ReadPayload(shards_, index, buffer));
    return ParseFields(payload, buffer);
  }

  absl::StatusOr<const Record*> ParseFields(std::string_view fields,
                                            ReadBuffer& buffer) const override {
    auto& example = buffer.Reuse<Example>();
    LADLE_ASSIGN_OR_RETURN(example, Example::Parse(fields));
    return &example;
  }

  bool IsCurrent(const Input& input) const override {
    const absl::StatusOr<Split> split = FindShards(input, kTfRecordExtensions);
    return split.ok() && HasSameFiles(split->shards, split->class_lists, input.storage);
  }

 private:
  using ShardReader::ShardReader;

  // One `input_path` may join packed shards with others, so this looks at the start of each set.
  absl::Status FindPackedSets(int threads) {
    // A few damaged or unlabeled records must not hide what a set is.
    constexpr int64_t kTries = 8;
    std::vector<std::pair<int64_t, int64_t>> starts;
    std::set<std::string> sets;
    for (int64_t end = 0; const int64_t size : manifest_.shard_sizes) {
      const int64_t first = std::exchange(end, end + size);
      if (size > 0 && sets.insert(SetOf(Locate(first).file)).second) {
        starts.emplace_back(first, std::min(end, first + kTries));
      }
    }
    std::atomic<bool> packed = false;
    std::atomic<bool> other = false;
    LADLE_RETURN_IF_ERROR(InParallel(std::ssize(starts), threads, [&](int64_t set) {
      ReadBuffer buffer;
      for (auto [index, end] = starts[set]; index < end && !(packed && other); ++index) {
        const absl::StatusOr<const Record*> record = Read(index, Wanted::kAllButImage, buffer);
        if (IsBadRecord(record.status())) continue;
        if (!record.ok()) return At(Place(index), record.status());
        if (!(*record)->Has(kPackedLabelKey) && !(*record)->Has("label")) continue;
        (IsPacked(**record) ? packed : other) = true;
        break;
      }
      return absl::OkStatus();
    }));
    declarations_.has_packed_labels = packed;
    declarations_.has_other_labels = other || !packed;
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<bool> AreTfRecords(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const std::string shard, FirstShard(input, kTfRecordExtensions));
  // In a folder the shards' names are mark enough, and a damaged first shard gets its own error.
  if (shard.empty() || input.IsFolder(input.paths[0])) return !shard.empty();
  LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(shard));
  return StartsWithHeader(start);
}

ReaderOrError OpenTfRecords(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Split split, FindShards(input, kTfRecordExtensions));
  return TfRecordReader::Open(input, split);
}

}  // namespace ladle
