#include "core/data/shard_index.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "core/base/status.h"
#include "core/data/file_marks.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/file_system.h"
#include "core/storage/gzip/inflated_file.h"

namespace ladle {
namespace {

// The cached index is these exactly as they lie in memory.
static_assert(sizeof(RecordEntry) == 16 && sizeof(InflateIndex::Point) == 32);
struct CompressedHeader {
  uint64_t compression, size, entries, points;
};

struct ShardIndex {
  std::vector<RecordEntry> entries;
  InflateIndex inflation;
  absl::Status damage;
};

// Beyond this, inflating up to a record takes seconds for each batch.
constexpr uint64_t kMaxUncachedGapBytes = 64 << 20;

// A dataset's starting points for inflating take about this much memory, within these shares.
constexpr uint64_t kPointBytes = 128 << 20;
constexpr uint64_t kMinThinning = 8;
constexpr uint64_t kMaxThinning = 512;

// An entry takes as much memory as an empty record has bytes, and those compress a thousandfold.
constexpr uint64_t kMinBytesPerRecord = 8;
constexpr uint64_t kAnySizeRecords = 1 << 20;

Cache::Key IndexKey(const File& stored, std::string_view format, Compression compression) {
  return {.kind = compression == Compression::kNone ? "index1" : "zindex1",
          .subject = absl::StrCat(AbsolutePath(stored.path()), format.empty() ? "" : "\n", format),
          .version = stored.version()};
}

std::optional<ShardIndex> LoadIndex(const File& stored, std::string_view format,
                                    const Cache& cache) {
  ShardIndex index;
  if (const auto plain = cache.Load(IndexKey(stored, format, Compression::kNone))) {
    std::string_view rest = *plain;
    index.entries = TakeItems<RecordEntry>(rest, rest.size());
    return index;
  }
  const auto compressed = cache.Load(IndexKey(stored, format, Compression::kGzip));
  if (!compressed || compressed->size() < sizeof(CompressedHeader)) return std::nullopt;
  std::string_view rest = *compressed;
  const CompressedHeader header = TakeItems<CompressedHeader>(rest, 1)[0];
  index.entries = TakeItems<RecordEntry>(rest, header.entries);
  index.inflation = {static_cast<Compression>(header.compression), header.size,
                     TakeItems<InflateIndex::Point>(rest, header.points), std::string(rest)};
  return index;
}

void StoreIndex(const Cache::Key& key, const ShardIndex& index, const Cache& cache) {
  const InflateIndex& inflation = index.inflation;
  if (inflation.compression == Compression::kNone)
    return cache.Store(key, BytesOfItems(index.entries));
  const std::vector<CompressedHeader> header = {{static_cast<uint64_t>(inflation.compression),
                                                 inflation.size, index.entries.size(),
                                                 inflation.points.size()}};
  cache.Store(key, absl::StrCat(BytesOfItems(header), BytesOfItems(index.entries),
                                BytesOfItems(inflation.points), inflation.runs));
}

// `holder` is the compression that `start` was found in.
absl::Status CheckStart(const RecordScanner& scanner, std::string_view start, Compression holder) {
  absl::Status status = scanner.CheckStart(start);
  if (status.ok()) return status;
  return absl::DataLossError(absl::StrCat(
      status.message(), "; ",
      holder == Compression::kNone ? "it " : absl::StrCat("inside its ", NameOf(holder), " it "),
      DescribeStart(start)));
}

absl::Status Feed(const StoredShard& shard, RecordScanner& scanner, uint64_t offset,
                  std::string_view bytes) {
  LADLE_RETURN_IF_ERROR(scanner.Feed(offset, bytes));
  if (shard.gatherer != nullptr) shard.gatherer->Feed(offset, bytes, scanner.entries);
  return absl::OkStatus();
}

absl::Status ScanLocalFile(const StoredShard& shard, RecordScanner& scanner) {
  const File& file = *shard.direct;
  ReadBuffer buffer;
  for (uint64_t offset = 0; offset < file.size(); offset = scanner.wanted_offset()) {
    const absl::Span<char> piece =
        buffer.Reset(std::min(scanner.wanted_bytes(), file.size() - offset));
    LADLE_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(offset, piece));
    if (count == 0) return FileChanged();
    LADLE_RETURN_IF_ERROR(Feed(shard, scanner, offset, {piece.data(), count}));
  }
  return scanner.Finish(file.size());
}

// A request for each header would take far longer than the whole object.
absl::Status ScanObject(const StoredShard& shard, RecordScanner& scanner) {
  const File& object = *shard.cached;
  BlockReader reader(object);
  for (uint64_t offset = 0; offset < object.size(); offset += kBlockBytes) {
    LADLE_ASSIGN_OR_RETURN(const std::string_view block, reader.Next());
    LADLE_RETURN_IF_ERROR(Feed(shard, scanner, offset, block));
  }
  return scanner.Finish(object.size());
}

absl::Status ScanCompressed(const StoredShard& shard, uint64_t dataset_bytes,
                            const Storage& storage, RecordScanner& scanner, InflateIndex& index) {
  const std::shared_ptr<const File>& stored = shard.direct;
  const bool in_bucket = FileSystem::Of(stored->path()).is_remote();
  // Read ahead, but only what it inflates to is worth keeping.
  const auto input = in_bucket ? Cached(stored, {.fetcher = storage.fetcher}) : stored;
  BlockCache& blocks = *storage.cache.blocks();
  const FileInfo inflated = InflatedInfo(stored->info(), 0);
  const auto take = [&](uint64_t offset, std::string_view block) {
    if (offset == 0) LADLE_RETURN_IF_ERROR(CheckStart(scanner, block, index.compression));
    LADLE_RETURN_IF_ERROR(Feed(shard, scanner, offset, block));
    if (scanner.entries.size() > kAnySizeRecords + stored->size() / kMinBytesPerRecord) {
      return absl::DataLossError(absl::StrCat("the shard has a record for every ",
                                              kMinBytesPerRecord,
                                              " of its bytes; unpack it first if that is meant"));
    }
    // The cache knows of objects already.
    if (blocks.HoldsEverything(std::max(in_bucket ? 0 : dataset_bytes, offset))) {
      blocks.Store(BlockOf(inflated, offset, block.size()), block);
    }
    return absl::OkStatus();
  };
  const auto thinning = std::clamp(dataset_bytes / kPointBytes, kMinThinning, kMaxThinning);
  LADLE_RETURN_IF_ERROR(InflateAll(*input, static_cast<int>(thinning), index, take));
  return scanner.Finish(index.size);
}

absl::StatusOr<ShardIndex> BuildIndex(const StoredShard& shard, uint64_t dataset_bytes,
                                      const Storage& storage, RecordScanner& scanner) {
  LADLE_ASSIGN_OR_RETURN(const std::string start, StartOf(*shard.direct));
  ShardIndex index;
  // The format's own mark comes first, since a plain shard may start like compressed data.
  const Compression compression =
      scanner.IsStart(start) ? Compression::kNone : CompressionOf(start);
  index.inflation.compression = compression;
  if (compression == Compression::kNone) {
    LADLE_RETURN_IF_ERROR(CheckStart(scanner, start, compression));
    index.damage = FileSystem::Of(shard.direct->path()).is_remote() ? ScanObject(shard, scanner)
                                                                    : ScanLocalFile(shard, scanner);
  } else {
    index.damage = ScanCompressed(shard, dataset_bytes, storage, scanner, index.inflation);
  }
  if (!IsBadRecord(index.damage)) LADLE_RETURN_IF_ERROR(index.damage);
  // One text in a few hundred starts like ZLIB, and then inflates to next to nothing.
  constexpr uint64_t kChanceBytes = 12;
  if (compression == Compression::kZlib && !index.damage.ok() &&
      index.inflation.size < kChanceBytes) {
    LADLE_RETURN_IF_ERROR(CheckStart(scanner, start, Compression::kNone));
  }
  index.entries = std::move(scanner.entries);
  index.entries.shrink_to_fit();
  if (const absl::Status same = shard.direct->CheckUnchanged(); !same.ok()) {
    return same == FileChanged() ? absl::DataLossError("the shard is still being written") : same;
  }
  // A damaged shard is scanned at each start, so that its loss is reported each time.
  if (index.damage.ok()) {
    StoreIndex(IndexKey(*shard.direct, scanner.format(), compression), index, shard.indexes);
  }
  return index;
}

}  // namespace

absl::StatusOr<IndexedShard> IndexByScanning(const StoredShard& shard, uint64_t dataset_bytes,
                                             const Storage& storage, RecordScanner& scanner) {
  const File& stored = *shard.direct;
  // Whether a shard of no bytes is empty or cut off depends on the format.
  if (stored.size() == 0) return IndexedShard{.file = shard.cached, .damage = scanner.Finish(0)};
  std::optional<ShardIndex> index = LoadIndex(stored, scanner.format(), shard.indexes);
  if (!index) {
    if (shard.may_read == MayRead::kNo) return NotIndexed();
    LADLE_ASSIGN_OR_RETURN(index, BuildIndex(shard, dataset_bytes, storage, scanner));
  }
  InflateIndex& inflation = index->inflation;
  IndexedShard indexed = {shard.cached, std::move(index->entries),
                          IndexKey(stored, scanner.format(), inflation.compression), index->damage};
  if (inflation.compression == Compression::kNone) return indexed;
  indexed.is_unpacked = true;
  indexed.needs_cache = inflation.LongestGap() > kMaxUncachedGapBytes;
  indexed.file = Cached(Inflated(shard.direct, std::move(inflation)), storage);
  return indexed;
}

}  // namespace ladle
