#include "core/records/seek_store.h"

#include <filesystem>

#include "absl/strings/str_cat.h"

namespace ladle {

SeekStore::SeekStore(const ShardSet& shards, std::string_view image_key,
                     const StorageOptions& options)
    : shards_(shards) {
  for (int shard = 0; shard < shards.num_shards(); ++shard) {
    const File& file = shards.file(shard);
    std::error_code ignored;
    const std::string shard_path = std::filesystem::absolute(file.path(), ignored);
    std::string path = options.cache.PathOf(
        {.kind = "seek1", .subject = absl::StrCat(shard_path, "\n", image_key), .version = ""});
    if (path.empty()) return;
    files_.emplace_back(std::move(path), file.size() / kScale, options.descriptors);
  }
}

std::pair<const SlotFile&, SlotFile::Slot> SeekStore::Find(int64_t record) const {
  const auto [shard, entry] = shards_.EntryOf(record);
  return {files_[shard],
          {.offset = entry.offset / kScale,
           .bytes = entry.framed_bytes() / kScale,
           .version = uint64_t{entry.length} << 32 | entry.checksum}};
}

KeptSeekPoints SeekStore::Load(int64_t record, std::string& buffer) const {
  if (files_.empty()) return {};
  const auto [file, slot] = Find(record);
  return {.bytes = file.Load(slot, buffer), .max_bytes = slot.max_content_bytes()};
}

void SeekStore::Store(int64_t record, std::string_view seek_points) const {
  if (files_.empty()) return;
  const auto [file, slot] = Find(record);
  file.Store(slot, seek_points);
}

void SeekStore::Prefetch(int64_t record) const {
  if (files_.empty()) return;
  const auto [file, slot] = Find(record);
  file.Prefetch(slot);
}

}  // namespace ladle
