#include "core/formats/array_record/array_record_reader.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "absl/strings/match.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/thread_scratch.h"
#include "core/data/class_names.h"
#include "core/data/file_marks.h"
#include "core/data/record_scan.h"
#include "core/data/shard_folder.h"
#include "core/formats/array_record/chunk_scanner.h"
#include "core/formats/array_record/footer.h"
#include "core/formats/array_record/groups.h"
#include "core/formats/tfrecord/example.h"
#include "core/formats/tfrecord/example_fields.h"
#include "core/formats/tfrecord/tfds_features.h"
#include "core/storage/cache/block_cache.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

// Beyond this, decoding a group for each record takes many seconds for each batch.
constexpr uint64_t kMaxUncachedGroupBytes = 16 << 20;

// A shard's facts: whether its chunks hold several records each, which TFDS's do not, the size of
// its largest compressed group, and its part of the `records_hash`.
enum Fact { kIsGrouped, kLargestGroupBytes, kHash };

// On a disk, reading every chunk's header is cheap. It is also the only way to find where the sound
// start of a damaged file ends.
bool GoesByFooters(const Input& input, const Split& split) {
  return !input.spec.accept_cut_off_shards() && std::ranges::all_of(split.shards, IsBucketPath);
}

// An entry from a footer has no hash to compare, but each request names the object's version.
bool IsAsIndexed(const ChunkHeader& header, const RecordEntry& entry, bool by_footers) {
  return header.type == ChunkHeader::kRecords && header.num_records == 1 &&
         (by_footers || static_cast<uint32_t>(header.data_hash) == entry.checksum);
}

// A grouped shard's entries are of records, and any other's of their chunks.
std::string FieldsOf(bool by_footers, const RecordEntry& entry, std::string_view stored) {
  if (crc32c::Crc32c(stored.data(), stored.size()) == entry.checksum)
    return FieldsOfExample(stored);
  std::string copy(stored);
  const std::string_view chunk = RemoveBlockHeaders(entry.offset, absl::MakeSpan(copy));
  const absl::StatusOr<ChunkHeader> header = ChunkHeader::Parse(chunk);
  if (!header.ok() || !IsAsIndexed(*header, entry, by_footers)) return "";
  ReadBuffer buffer;
  const auto records =
      DecodeChunk(*header, chunk.substr(kChunkHeaderBytes, header->data_bytes), buffer);
  return records.ok() ? FieldsOfExample(records->values) : "";
}

IndexedShard WithSampledHashes(IndexedShard shard, size_t sample_size) {
  const SampledHashes hashes = HashSample(shard.entries, sample_size);
  shard.identity = hashes.identity;
  shard.traits.facts[kHash] = hashes.records;
  return shard;
}

ShardFormat ArrayRecordFormat(const Storage& storage, bool by_footers, size_t sample_size) {
  const auto index = [=](int, const StoredShard& stored,
                         uint64_t dataset_bytes) -> absl::StatusOr<IndexedShard> {
    if (by_footers) {
      LADLE_ASSIGN_OR_RETURN(ListedChunks listed, ListByFooter(stored, sample_size, storage));
      IndexedShard shard = WithSampledHashes(
          {stored.cached, std::move(listed.entries), std::move(listed.index_key)}, sample_size);
      // Seek points and copies go by a record's digest, so that must change whenever it may have.
      const auto version = static_cast<uint32_t>(Hash(stored.direct->version()));
      for (RecordEntry& entry : shard.entries) entry.checksum = version;
      if (!shard.entries.empty()) return shard;
    }
    ChunkScanner scanner;
    LADLE_ASSIGN_OR_RETURN(IndexedShard by_chunks,
                           IndexByScanning(stored, dataset_bytes, storage, scanner));
    if (!HasGroups(by_chunks)) return WithSampledHashes(std::move(by_chunks), sample_size);
    LADLE_ASSIGN_OR_RETURN(UngroupedShard ungrouped,
                           Ungroup(stored, by_chunks, dataset_bytes, storage));
    ungrouped.shard.traits.facts = {1, ungrouped.largest_group_bytes,
                                    Hash(BytesOfItems(ungrouped.shard.entries))};
    return std::move(ungrouped.shard);
  };
  return {.name = by_footers ? "array_record by footers" : "array_record",
          .index = index,
          .fields = std::bind_front(FieldsOf, by_footers)};
}

class ArrayRecordReader final : public ShardReader {
 public:
  static ReaderOrError Open(const Input& input, const Split& split) {
    const bool by_footers = GoesByFooters(input, split);
    const ShardFormat format =
        ArrayRecordFormat(input.storage, by_footers, ChunksToSample(split.shards.size()));
    LADLE_ASSIGN_OR_RETURN(ShardSet shards,
                           OpenSplit(input, split, format, StartsWithRiegeliSignature));
    std::unique_ptr<ArrayRecordReader> reader(new ArrayRecordReader(std::move(shards), by_footers));
    Declarations& declared = reader->declarations_;
    LADLE_ASSIGN_OR_RETURN(declared.class_names, JoinClassLists(split.class_lists));
    LADLE_ASSIGN_OR_RETURN(declared.pngs_hold_floats, HasFloatImages(input.spec, split.shards[0]));
    LADLE_RETURN_IF_ERROR(reader->CheckCacheHoldsGroups(split, *input.storage.cache.blocks()));
    return reader;
  }

  absl::StatusOr<const Record*> Read(int64_t index, Wanted, ReadBuffer& buffer) const override {
    const bool is_grouped =
        shards_.summaries()[shards_.ShardOf(index)].traits.facts[kIsGrouped] != 0;
    LADLE_ASSIGN_OR_RETURN(const std::string_view payload, is_grouped
                                                               ? shards_.ReadByCrc32c(index, buffer)
                                                               : ReadChunk(index, buffer));
    return ParseFields(payload, buffer);
  }

  absl::StatusOr<const Record*> ParseFields(std::string_view fields,
                                            ReadBuffer& buffer) const override {
    auto& example = buffer.Reuse<Example>();
    LADLE_ASSIGN_OR_RETURN(example, Example::Parse(fields));
    return &example;
  }

  // A scan stores the shards' fields, for which it has to verify each record.
  absl::Status IndexTheRest() const override {
    if (!by_footers_) return absl::OkStatus();
    const auto accept = [](int64_t, const Record&) { return absl::OkStatus(); };
    LADLE_ASSIGN_OR_RETURN(const ScanDamage damage, ScanFields(*this, /*threads=*/1, accept));
    return damage.first;
  }

  bool IsCurrent(const Input& input) const override {
    const absl::StatusOr<Split> split = FindShards(input, kArrayRecordExtensions);
    return split.ok() && HasSameFiles(split->shards, split->class_lists, input.storage);
  }

 private:
  ArrayRecordReader(ShardSet shards, bool by_footers)
      : ShardReader(std::move(shards)), by_footers_(by_footers) {
    manifest_.records_hash = shards_.HashOfFact(kHash);
  }

  absl::StatusOr<std::string_view> ReadChunk(int64_t index, ReadBuffer& buffer) const {
    thread_local ThreadScratch<ReadBuffer> scratch;
    LADLE_ASSIGN_OR_RETURN(const std::string_view stored,
                           shards_.ReadUnverified(index, scratch.get()));
    const RecordEntry& entry = shards_.EntryOf(index);
    // The bytes lie in this thread's scratch, so they may be moved.
    const std::string_view chunk =
        RemoveBlockHeaders(entry.offset, {const_cast<char*>(stored.data()), stored.size()});
    const absl::StatusOr<ChunkHeader> header = ChunkHeader::Parse(chunk);
    if (!header.ok() || !IsAsIndexed(*header, entry, by_footers_)) {
      if (!by_footers_) return shards_.Changed(index);
      // On a disk such a file does not open, so this is not skipped as a bad record either.
      return shards_.UnlessChanged(
          index, absl::DataLossError("the chunk has a damaged header; set accept_cut_off_shards "
                                     "to use the records before it"));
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

  const bool by_footers_;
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
