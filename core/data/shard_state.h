// What a ShardSet keeps of each shard. Only shard_set.cc and shard_loading.cc include this.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "core/data/lazy_load.h"
#include "core/data/shard_set.h"
#include "core/storage/cache/block_cache.h"

namespace ladle {

// What the block cache takes in depends on how much data there is. This stands in for a shard that
// has not been opened yet.
class ExpectedFile {
 public:
  ExpectedFile(std::shared_ptr<BlockCache> blocks, uint64_t id, uint64_t bytes)
      : blocks_(std::move(blocks)), id_(id), bytes_(bytes) {
    blocks_->AddFile(id_, bytes_);
  }
  ExpectedFile(const ExpectedFile&) = delete;
  ExpectedFile& operator=(const ExpectedFile&) = delete;
  ~ExpectedFile() { blocks_->RemoveFile(id_, bytes_); }

 private:
  std::shared_ptr<BlockCache> blocks_;
  uint64_t id_;
  uint64_t bytes_;
};

struct ShardSet::Shard {
  // As the set found the file. An object is read at no other version, since the set's hashes are of
  // this one.
  uint64_t stored_bytes = 0;
  std::string version;

  // It guards the rest.
  LazyLoad loading;
  Kept<RecordEntry> entries;
  std::shared_ptr<const File> file;
  Cache::Key index_key;
  std::string index_path;
  std::unique_ptr<ExpectedFile> expected;
};

}  // namespace ladle
