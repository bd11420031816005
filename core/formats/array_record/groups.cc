#include "core/formats/array_record/groups.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/shard_index.h"
#include "core/formats/array_record/chunk.h"
#include "core/storage/cache/cached_file.h"

namespace ladle {
namespace {

// Decoding a group takes twice its size, outside the memory budget. So larger ones take turns.
constexpr uint64_t kLargeGroupBytes = 16 << 20;

// One chunk. The cached index has these as they lie in memory.
struct Group {
  uint64_t values_end() const { return values_offset + values_bytes; }

  RecordEntry chunk;
  // Where its records lie among those of the whole file.
  uint64_t values_offset = 0;
  uint32_t values_bytes = 0;
  uint32_t is_compressed = 0;
};
static_assert(sizeof(Group) == 32);

struct GroupIndex {
  std::vector<Group> groups;
  std::vector<RecordEntry> entries;
  absl::Status damage;
};

FileInfo ValuesInfo(const FileInfo& stored, uint64_t size) {
  return {stored.path, size, stored.version + " ungrouped", stored.modified_seconds};
}

absl::StatusOr<std::string_view> ReadNet(const File& file, uint64_t offset, size_t bytes,
                                         ReadBuffer& buffer) {
  const absl::Span<char> stored = buffer.Reset(bytes);
  LADLE_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(offset, stored));
  if (count < bytes) return FileChanged();
  return RemoveBlockHeaders(offset, stored);
}

// Calls `use` with the chunk's records, which last only that long.
absl::Status WithRecords(const File& file, const RecordEntry& chunk,
                         absl::FunctionRef<void(const ChunkRecords&)> use) {
  static absl::Mutex large_group_mu(absl::kConstInit);
  const bool is_large = chunk.length > kLargeGroupBytes;
  const absl::MutexLockMaybe before_reading(is_large ? &large_group_mu : nullptr);
  ReadBuffer stored;
  LADLE_ASSIGN_OR_RETURN(const std::string_view bytes,
                         ReadNet(file, chunk.offset, chunk.length, stored));
  const absl::StatusOr<ChunkHeader> header = ChunkHeader::Parse(bytes);
  if (!header.ok() || static_cast<uint32_t>(header->data_hash) != chunk.checksum) {
    return FileChanged();
  }
  const bool grows_large = !is_large && header->decoded_bytes > kLargeGroupBytes;
  const absl::MutexLockMaybe before_decoding(grows_large ? &large_group_mu : nullptr);
  ReadBuffer decoded;
  LADLE_ASSIGN_OR_RETURN(const ChunkRecords records,
                         DecodeChunk(*header, bytes.substr(kChunkHeaderBytes), decoded));
  use(records);
  return absl::OkStatus();
}

// Puts in the cache each whole block of the values that it is given.
class BlockWriter {
 public:
  BlockWriter(FileInfo values, BlockCache& blocks) : values_(std::move(values)), blocks_(blocks) {}

  void Add(uint64_t offset, std::string_view bytes) {
    if (offset != start_ + block_.size()) {
      start_ = offset + -offset % kBlockBytes;
      block_.clear();
      bytes.remove_prefix(std::min(start_ - offset, bytes.size()));
    }
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, kBlockBytes - block_.size());
      bytes.remove_prefix(piece.size());
      block_ += piece;
      if (block_.size() == kBlockBytes) Flush();
    }
  }

  // For the file's last block, which is shorter.
  void Flush() {
    if (!block_.empty()) blocks_.Store(BlockOf(values_, start_, block_.size()), block_);
    start_ += block_.size();
    block_.clear();
  }

 private:
  const FileInfo values_;
  BlockCache& blocks_;
  uint64_t start_ = 0;
  std::string block_;
};

class ValuesFile final : public File {
 public:
  ValuesFile(std::shared_ptr<const File> stored, Kept<Group> groups,
             std::shared_ptr<BlockCache> blocks)
      : File(ValuesInfo(stored->info(), groups.empty() ? 0 : groups.back().values_end())),
        stored_(std::move(stored)),
        groups_(std::move(groups)),
        blocks_(std::move(blocks)) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> buffer) const override {
    size_t filled = 0;
    while (filled < buffer.size() && offset + filled < size()) {
      const Group& group = GroupAt(offset + filled);
      const uint64_t skip = offset + filled - group.values_offset;
      const absl::Span<char> part = buffer.subspan(filled, group.values_bytes - skip);
      LADLE_RETURN_IF_ERROR(group.is_compressed != 0 ? Decode(group, skip, part)
                                                     : ReadInPlace(group, skip, part));
      filled += part.size();
    }
    return filled;
  }

  void Prefetch(uint64_t offset, size_t bytes) const override {
    if (bytes == 0 || offset >= size()) return;
    const Group& group = GroupAt(offset);
    if (group.is_compressed != 0) return;
    const auto [start, stored_bytes] = StoredRange(group, offset - group.values_offset, bytes);
    stored_->Prefetch(start, stored_bytes);
  }

  absl::Status CheckUnchanged() const override { return stored_->CheckUnchanged(); }

 private:
  const Group& GroupAt(uint64_t offset) const {
    return *std::ranges::upper_bound(groups_, offset, {}, &Group::values_end);
  }

  // The offset and size in the stored file of some values of an uncompressed group.
  static std::pair<uint64_t, size_t> StoredRange(const Group& group, uint64_t skip, size_t bytes) {
    const uint64_t net =
        NetOffsetOf(group.chunk.offset + group.chunk.length) - group.values_bytes + skip;
    return {OffsetOfNet(net), OffsetOfNet(net + bytes - 1) + 1 - OffsetOfNet(net)};
  }

  absl::Status ReadInPlace(const Group& group, uint64_t skip, absl::Span<char> part) const {
    const auto [start, stored_bytes] = StoredRange(group, skip, part.size());
    ReadBuffer buffer;
    LADLE_ASSIGN_OR_RETURN(const auto bytes, ReadNet(*stored_, start, stored_bytes, buffer));
    bytes.copy(part.data(), part.size());
    return absl::OkStatus();
  }

  absl::Status Decode(const Group& group, uint64_t skip, absl::Span<char> part) const {
    const absl::Status status =
        WithRecords(*stored_, group.chunk, [&](const ChunkRecords& records) {
          records.values.copy(part.data(), part.size(), std::min(skip, records.values.size()));
          // Otherwise each of the group's other blocks would cost the same work again.
          if (blocks_->HoldsEverything()) {
            BlockWriter(info_, *blocks_).Add(group.values_offset, records.values);
          }
        });
    // These same bytes were sound when they were indexed.
    return IsBadRecord(status) ? FileChanged() : status;
  }

  const std::shared_ptr<const File> stored_;
  const Kept<Group> groups_;
  const std::shared_ptr<BlockCache> blocks_;
};

absl::StatusOr<GroupIndex> BuildIndex(const IndexedShard& by_chunks, uint64_t dataset_bytes,
                                      BlockCache& blocks) {
  const File& file = *by_chunks.file;
  GroupIndex index = {.groups = {}, .entries = {}, .damage = by_chunks.damage};
  index.entries.reserve(by_chunks.entries.size());
  BlockWriter writer(ValuesInfo(file.info(), 0), blocks);
  uint64_t end = 0;
  bool is_last_kept = false;
  while (index.entries.size() < by_chunks.entries.size()) {
    const RecordEntry& chunk = by_chunks.entries[index.entries.size()];
    absl::Status status = WithRecords(file, chunk, [&](const ChunkRecords& records) {
      index.groups.push_back({chunk, end, static_cast<uint32_t>(records.values.size()),
                              records.is_compressed ? 1U : 0U});
      is_last_kept = records.is_compressed && blocks.HoldsEverything(std::max(dataset_bytes, end));
      if (is_last_kept) writer.Add(end, records.values);
      for (const char* record = records.values.data(); const uint32_t size : records.sizes) {
        index.entries.push_back({end, size, crc32c::Crc32c(record, size)});
        record += size;
        end += size;
      }
    });
    if (status.ok()) continue;
    if (!IsBadRecord(status)) return status;
    index.damage = At(absl::StrCat("the group at byte ", chunk.offset, " of the file"), status);
    break;
  }
  // Where a damaged file's last block ends is not where the mended one's will.
  if (is_last_kept && index.damage.ok()) writer.Flush();
  LADLE_RETURN_IF_ERROR(file.CheckUnchanged());
  return index;
}

// The cached index is the entries, whose number is known, and then the groups.
std::optional<GroupIndex> LoadIndex(const Cache::Key& key, size_t num_records, const Cache& cache) {
  const std::optional<std::string> cached = cache.Load(key);
  if (!cached) return std::nullopt;
  std::string_view rest = *cached;
  GroupIndex index;
  index.entries = TakeItems<RecordEntry>(rest, num_records);
  index.groups = TakeItems<Group>(rest, rest.size());
  return index;
}

}  // namespace

bool HasGroups(const IndexedShard& by_chunks) {
  return std::ranges::adjacent_find(by_chunks.entries, {}, &RecordEntry::offset) !=
         by_chunks.entries.end();
}

absl::StatusOr<UngroupedShard> Ungroup(const StoredShard& stored, const IndexedShard& by_chunks,
                                       uint64_t dataset_bytes, const Storage& storage) {
  // Its version includes the chunks' hashes, so it goes stale along with the index of chunks.
  Cache::Key key = by_chunks.index_key;
  key.subject += "\nungrouped";
  absl::StrAppend(&key.version, " ", Hash(BytesOfItems(by_chunks.entries)));
  std::optional<GroupIndex> index;
  if (by_chunks.damage.ok()) index = LoadIndex(key, by_chunks.entries.size(), stored.indexes);
  if (!index) {
    if (stored.may_read == MayRead::kNo) return NotIndexed();
    LADLE_ASSIGN_OR_RETURN(index, BuildIndex(by_chunks, dataset_bytes, *storage.cache.blocks()));
    if (index->damage.ok()) {
      stored.indexes.Store(key,
                           absl::StrCat(BytesOfItems(index->entries), BytesOfItems(index->groups)));
    }
  }
  uint64_t largest = 0;
  for (const Group& group : index->groups) {
    if (group.is_compressed != 0) largest = std::max<uint64_t>(largest, group.values_bytes);
  }
  std::shared_ptr<const File> values = std::make_shared<ValuesFile>(
      by_chunks.file, stored.memory.Keep(index->groups), storage.cache.blocks());
  if (largest > 0) values = Cached(std::move(values), storage);
  return UngroupedShard{
      {std::move(values), std::move(index->entries), by_chunks.index_key, index->damage,
       by_chunks.needs_cache, by_chunks.is_unpacked || largest > 0},
      largest};
}

}  // namespace ladle
