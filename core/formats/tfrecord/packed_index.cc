#include "core/formats/tfrecord/packed_index.h"

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/data/shard_name.h"
#include "core/formats/tfrecord/framing.h"
#include "core/storage/file_system.h"

namespace ladle {
namespace {

// "LADLEIX1"
constexpr uint64_t kMark = 0x315849454c44414c;
constexpr uint64_t kStartBytes = 2 * sizeof(uint64_t);

// The shards can do without their index, but a bucket that is away for a moment is no reason to
// download them.
absl::Status IfUnavailable(const absl::Status& status) {
  return absl::IsUnavailable(status) ? status : absl::OkStatus();
}

// Empty unless the file has that many there.
template <typename T>
absl::StatusOr<std::vector<T>> ReadItems(const File& file, uint64_t offset, uint64_t count) {
  if (offset > file.size() || count > (file.size() - offset) / sizeof(T)) return std::vector<T>();
  std::vector<T> items(count);
  const absl::Span<char> bytes(reinterpret_cast<char*>(items.data()), count * sizeof(T));
  const absl::StatusOr<size_t> read = file.ReadAt(offset, bytes);
  LADLE_RETURN_IF_ERROR(IfUnavailable(read.status()));
  if (read.value_or(0) != bytes.size()) items.clear();
  return items;
}

}  // namespace

PackedRecord PackedRecord::Of(std::string_view framed) {
  std::string_view footer = framed.substr(framed.size() - sizeof(uint32_t));
  return {static_cast<uint32_t>(framed.size() - kTfRecordFramingBytes),
          TakeItems<uint32_t>(footer, 1)[0]};
}

std::string PackedIndexName(std::string_view set) { return absl::StrCat(".", set, ".index"); }

std::string MakePackedIndex(const std::vector<std::vector<PackedRecord>>& shards) {
  std::vector<PackedShard> table;
  for (uint64_t end = kStartBytes + shards.size() * sizeof(PackedShard); const auto& of : shards) {
    table.push_back({end, of.size(), Hash(BytesOfItems(of))});
    end += BytesOfItems(of).size();
  }
  const std::vector<uint64_t> start = {kMark, shards.size()};
  std::string index = absl::StrCat(BytesOfItems(start), BytesOfItems(table));
  for (const auto& records : shards) index += BytesOfItems(records);
  return index;
}

absl::StatusOr<const PackedIndexes::Index*> PackedIndexes::Open(const std::string& path) {
  const absl::MutexLock lock(mu_);
  if (const auto found = indexes_.find(path); found != indexes_.end()) return &found->second;
  Index index;
  const auto file = FileSystem::Of(path).Open(path, storage_);
  LADLE_RETURN_IF_ERROR(IfUnavailable(file.status()));
  if (file.ok()) {
    index.file = *file;
    LADLE_ASSIGN_OR_RETURN(const auto start, ReadItems<uint64_t>(**file, 0, 2));
    if (!start.empty() && start[0] == kMark) {
      LADLE_ASSIGN_OR_RETURN(index.shards, ReadItems<PackedShard>(**file, kStartBytes, start[1]));
    }
  }
  return &(indexes_[path] = std::move(index));
}

absl::StatusOr<std::optional<IndexedShard>> PackedIndexes::Find(const StoredShard& shard) {
  const File& stored = *shard.direct;
  const std::optional<NumberedName> name = NumberedName::Parse(NameOf(stored.path()));
  if (!name || !name->before.ends_with('-') || !name->ending.empty()) return std::nullopt;
  const std::string path = JoinPath(
      FolderOf(stored.path()), PackedIndexName(name->before.substr(0, name->before.size() - 1)));
  LADLE_ASSIGN_OR_RETURN(const Index* const index, Open(path));
  if (std::ssize(index->shards) != name->total || name->number >= name->total) return std::nullopt;
  const PackedShard& listed = index->shards[name->number];
  LADLE_ASSIGN_OR_RETURN(const auto records,
                         ReadItems<PackedRecord>(*index->file, listed.offset, listed.records));
  if (records.empty() || Hash(BytesOfItems(records)) != listed.hash) return std::nullopt;

  IndexedShard indexed = {.file = shard.cached, .index_path = path};
  indexed.entries.reserve(records.size());
  uint64_t end = 0;
  for (const auto& [length, checksum] : records) {
    if (length > kMaxRecordBytes) return std::nullopt;
    indexed.entries.push_back({end, length, checksum});
    end += length + kTfRecordFramingBytes;
  }
  if (end != stored.size()) return std::nullopt;
  // Shards that were packed again with other labels may well have their old sizes. Whatever gets
  // past this is noticed when its record is read.
  LADLE_ASSIGN_OR_RETURN(const auto last, ReadItems<uint32_t>(stored, end - sizeof(uint32_t), 1));
  if (last.empty() || last[0] != records.back().checksum) return std::nullopt;
  return indexed;
}

}  // namespace ladle
