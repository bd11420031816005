#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/storage/cache/block_cache.h"
#include "core/storage/file.h"
#include "core/storage/storage.h"

namespace ladle {

class Lookahead;

// Puts the block cache and the fetcher in front of a file that is slow to read.
std::shared_ptr<const File> Cached(std::shared_ptr<const File> slow, const Storage& storage);

// The same without the cache, for a mount, whose files the kernel caches.
std::shared_ptr<const File> Fetched(std::shared_ptr<const File> slow, const Storage& storage);
// Whichever of the two suits the place where a stored file lies, or the file itself on a disk.
std::shared_ptr<const File> ReadyForPlans(std::shared_ptr<const File> stored,
                                          const Storage& storage);

// What the block cache knows a file by.
uint64_t CachedIdOf(const FileInfo& file);
// The block that Cached() looks for at `offset`, in a file with that path and version.
Block BlockOf(const FileInfo& file, uint64_t offset, size_t bytes);

// Goes through a file from its start, with the next few blocks already on their way.
class BlockReader {
 public:
  // `file` must outlive the reader.
  explicit BlockReader(const File& file);
  ~BlockReader();

  // Valid until the next call. Empty at the end.
  absl::StatusOr<std::string_view> Next();

 private:
  const File& file_;
  std::string buffer_;
  uint64_t offset_ = 0;
  const std::unique_ptr<Lookahead> ahead_;
};

}  // namespace ladle
