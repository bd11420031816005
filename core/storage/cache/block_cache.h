#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "core/storage/cache/cache_space.h"

namespace ladle {

// Large enough that a request's own cost is small beside that of its bytes.
inline constexpr size_t kBlockBytes = 2 << 20;

// A piece of a file that is slow to read.
struct Block {
  // Stands for the file's path, version and size, and the block's place in it.
  uint64_t id = 0;
  size_t bytes = 0;
};

// `file` stands for the file's path and version.
Block BlockAt(uint64_t file, uint64_t offset, size_t bytes);

// Keeps blocks in the cache folder, a file each. Thread-safe.
//
// A block is either there whole or absent, since its file is renamed into place. Any process may
// evict it at any time, and a damaged one fails a checksum and is removed, so a reader must always
// be ready for a miss. An id includes its file's version, so a block is never stale.
class BlockCache {
 public:
  explicit BlockCache(std::shared_ptr<CacheSpace> space) : space_(std::move(space)) {}

  // Each is false if the block is not there, or was not taken.
  bool Load(Block block, size_t skip, absl::Span<char> out) const;
  bool Prefetch(Block block, size_t skip, size_t bytes) const;
  bool Store(Block block, std::string_view content) const;

  // Files that are read through the cache say so for as long as they are open.
  void AddFile(uint64_t file, uint64_t bytes);
  void RemoveFile(uint64_t file, uint64_t bytes);
  // Whether all those files would fit, with `more_bytes` besides.
  bool HoldsEverything(uint64_t more_bytes = 0);

  // Whether the block is in a fixed part of all those files' blocks that fits.
  bool IsInPartThatFits(Block block);
  // The bytes that blocks may take in all.
  uint64_t Room() const { return space_->RoomForBlocks(); }

 private:
  std::string PathOf(Block block) const;

  const std::shared_ptr<CacheSpace> space_;
  absl::Mutex mu_;
  absl::flat_hash_map<uint64_t, int> times_open_ ABSL_GUARDED_BY(mu_);
  uint64_t open_bytes_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace ladle
