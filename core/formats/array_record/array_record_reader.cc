#include "core/formats/array_record/array_record_reader.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/thread_scratch.h"
#include "core/data/class_names.h"
#include "core/data/file_marks.h"
#include "core/data/shard_folder.h"
#include "core/data/shard_reader.h"
#include "core/formats/array_record/chunk_scanner.h"
#include "core/formats/array_record/footer.h"
#include "core/formats/array_record/groups.h"
#include "core/formats/tfrecord/example.h"
#include "core/formats/tfrecord/example_fields.h"
#include "core/formats/tfrecord/tfds_features.h"
#include "core/storage/cache/block_cache.h"
#include "core/storage/listing.h"

namespace ladle {
namespace {

// Beyond this, decoding a group for each record takes many seconds for each batch.
constexpr uint64_t kMaxUncachedGroupBytes = 16 << 20;

// A shard's facts: whether its chunks hold several records each, which TFDS's do not, the size of
// its largest compressed group, and whether its entries are from its footer.
enum Fact { kIsGrouped, kLargestGroupBytes, kIsListed };

// A grouped shard's entries are of records, and any other's of their chunks.
std::string FieldsOf(const RecordEntry& entry, std::string_view stored) {
  if (crc32c::Crc32c(stored.data(), stored.size()) == entry.checksum)
    return FieldsOfExample(stored);
  std::string copy(stored);
  const std::string_view chunk = RemoveBlockHeaders(entry.offset, absl::MakeSpan(copy));
  const absl::StatusOr<ChunkHeader> header = ChunkHeader::Parse(chunk);
  if (!header.ok() || header->num_records != 1 ||
      static_cast<uint32_t>(header->data_hash) != entry.checksum) {
    return "";
  }
  ReadBuffer buffer;
  const auto records = DecodeChunk(*header, chunk.substr(kChunkHeaderBytes), buffer);
  return records.ok() ? FieldsOfExample(records->values) : "";
}

ShardFormat ArrayRecordFormat(const Storage& storage) {
  const auto index = [storage](int, const StoredShard& stored,
                               uint64_t dataset_bytes) -> absl::StatusOr<IndexedShard> {
    ChunkScanner scanner;
    LADLE_ASSIGN_OR_RETURN(IndexedShard by_chunks,
                           IndexByScanning(stored, dataset_bytes, storage, scanner));
    if (!HasGroups(by_chunks)) return by_chunks;
    LADLE_ASSIGN_OR_RETURN(UngroupedShard ungrouped,
                           Ungroup(stored, by_chunks, dataset_bytes, storage));
    ungrouped.shard.traits.facts[kIsGrouped] = 1;
    ungrouped.shard.traits.facts[kLargestGroupBytes] = ungrouped.largest_group_bytes;
    return std::move(ungrouped.shard);
  };
  return {.name = "array_record", .index = index, .fields = FieldsOf};
}

Shortcut ShortcutByFooters(const ShardFormat& scanning) {
  const auto index = [scan = scanning.index](
                         int number, const StoredShard& stored,
                         uint64_t dataset_bytes) -> absl::StatusOr<IndexedShard> {
    LADLE_ASSIGN_OR_RETURN(IndexedShard listed, ListByFooter(stored));
    if (listed.entries.empty()) return scan(number, stored, dataset_bytes);
    listed.traits.facts[kIsListed] = 1;
    return listed;
  };
  return {ShardFormat{.name = "array_record by footers", .index = index, .fields = FieldsOf}};
}

class ArrayRecordReader final : public ShardReader {
 public:
  static ReaderOrError Open(const Input& input, const Split& split) {
    const ShardFormat format = ArrayRecordFormat(input.storage);
    std::optional<Shortcut> shortcut;
    if (MayStayUnread(input, split)) shortcut = ShortcutByFooters(format);
    LADLE_ASSIGN_OR_RETURN(ShardSet shards,
                           OpenSplit(input, split, format, StartsWithRiegeliSignature, shortcut));
    std::unique_ptr<ArrayRecordReader> reader(new ArrayRecordReader(std::move(shards)));
    Declarations& declared = reader->declarations_;
    LADLE_ASSIGN_OR_RETURN(declared.class_names, JoinClassLists(split.class_lists));
    LADLE_ASSIGN_OR_RETURN(declared.pngs_hold_floats, HasFloatImages(input.spec, split.shards[0]));
    LADLE_RETURN_IF_ERROR(reader->CheckCacheHoldsGroups(split, *input.storage.cache.blocks()));
    return reader;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted, ReadBuffer& buffer) const override {
    const auto& facts = shards_.summaries()[shards_.ShardOf(index)].traits.facts;
    LADLE_ASSIGN_OR_RETURN(const std::string_view payload,
                           facts[kIsGrouped] != 0
                               ? shards_.ReadByCrc32c(index, buffer)
                               : ReadChunk(index, facts[kIsListed] != 0, buffer));
    return ParseFields(payload, buffer);
  }

  absl::StatusOr<const Record*> ParseFields(std::string_view fields,
                                            ReadBuffer& buffer) const override {
    auto& example = buffer.Reuse<Example>();
    LADLE_ASSIGN_OR_RETURN(example, Example::Parse(fields));
    return &example;
  }

  bool IsCurrent(const Input& input) const override {
    const absl::StatusOr<Split> split = FindShards(input, kArrayRecordExtensions);
    return split.ok() && HasSameFiles(split->shards, split->class_lists, input.storage);
  }

 private:
  explicit ArrayRecordReader(ShardSet shards) : ShardReader(std::move(shards)) {
    if (!shards_.is_unread()) manifest_.records_hash = shards_.HashOfChecksums();
  }

  absl::StatusOr<std::string> HashOfRecords() const override {
    LADLE_ASSIGN_OR_RETURN(const ShardSet scanned, shards_.Scan());
    return HashAsText(scanned.HashOfChecksums());
  }

  absl::StatusOr<std::string_view> ReadChunk(int64_t index, bool is_listed,
                                             ReadBuffer& buffer) const {
    thread_local ThreadScratch<ReadBuffer> scratch;
    LADLE_ASSIGN_OR_RETURN(const std::string_view stored,
                           shards_.ReadUnverified(index, scratch.get()));
    const RecordEntry& entry = shards_.EntryOf(index);
    // The bytes lie in this thread's scratch, so they may be moved.
    const std::string_view chunk =
        RemoveBlockHeaders(entry.offset, {const_cast<char*>(stored.data()), stored.size()});
    const absl::StatusOr<ChunkHeader> header = ChunkHeader::Parse(chunk);
    if (is_listed) {
      // Each request names the object's version, so the fault is the file's own. On a disk such a
      // file does not open, so this is not skipped as a bad record either.
      if (!header.ok() || header->type != ChunkHeader::kRecords || header->num_records != 1) {
        return absl::DataLossError(
            "the chunk has a damaged header; set accept_cut_off_shards to use the records before "
            "it");
      }
    } else if (!header.ok() || static_cast<uint32_t>(header->data_hash) != entry.checksum) {
      return shards_.Changed(index);
    }
    const auto records =
        DecodeChunk(*header, chunk.substr(kChunkHeaderBytes, header->data_bytes), buffer);
    if (records.ok()) return records->values;
    return shards_.UnlessChanged(index, records.status());
  }

  absl::Status CheckCacheHoldsGroups(const Split& split, BlockCache& blocks) {
    const auto group_bytes = [](const ShardSet::Summary& shard) {
      return shard.traits.facts[kLargestGroupBytes];
    };
    const auto worst = std::ranges::max_element(shards_.summaries(), {}, group_bytes);
    const uint64_t largest = group_bytes(*worst);
    if (largest == 0 || blocks.HoldsEverything()) return absl::OkStatus();
    const std::string advice = absl::StrCat(
        split.shards[worst - shards_.summaries().begin()], ": compressed in groups of up to ",
        largest, " bytes, and without a cache that holds all the data, each record ",
        "costs its whole group; raise --cache-bytes, or write it with group_size:1");
    if (largest > kMaxUncachedGroupBytes) return absl::DataLossError(advice);
    declarations_.warnings.push_back(advice);
    return absl::OkStatus();
  }
};

}  // namespace

absl::StatusOr<bool> AreArrayRecords(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const std::string shard, FirstShard(input, kArrayRecordExtensions));
  if (shard.empty()) return false;
  // TFDS's names are mark enough, and a damaged first shard gets its own error.
  if (absl::StrContains(NameOf(shard), ".array_record-")) return true;
  LADLE_ASSIGN_OR_RETURN(const std::string start, input.Start(shard));
  return StartsWithRiegeliSignature(start);
}

ReaderOrError OpenArrayRecords(const Input& input) {
  LADLE_ASSIGN_OR_RETURN(const Split split, FindShards(input, kArrayRecordExtensions));
  return ArrayRecordReader::Open(input, split);
}

}  // namespace ladle
