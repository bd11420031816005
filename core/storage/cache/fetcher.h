#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/notification.h"
#include "core/base/rebuildable.h"
#include "core/storage/cache/block_cache.h"
#include "core/storage/file.h"
#include "core/storage/io_threads.h"

namespace ladle {

// A file that is slow to read, as the fetcher knows it.
struct SlowFile {
  // Stands for its path and version.
  uint64_t id = 0;
  // Stands for its bucket or mount.
  uint64_t origin = 0;
  std::shared_ptr<const File> file;
  std::shared_ptr<BlockCache> blocks;
};

// A range that somebody wants, and what is to become of it.
struct Want {
  uint64_t end() const { return offset + bytes; }
  std::tuple<uint64_t, uint64_t, size_t> key() const { return {from->id, offset, bytes}; }

  std::shared_ptr<const SlowFile> from;
  uint64_t offset = 0;
  size_t bytes = 0;
  // Whether it is to be in memory. If not, it is there only if it could not be stored.
  bool hold = true;
  // The rest is for a range that is a whole block. Whether it is to be in the cache.
  bool store = false;
  // If there are several ranks, each wants a part of it, and this one so many bytes.
  int rank = 0;
  int ranks = 1;
  size_t own_bytes = 0;
};

// Reads ranges of slow files on threads of its own. Starts none until it is used. Thread-safe.
//
// A Fetch is queued, then running, then done. All who want the same range get the same Fetch, and
// it lasts as long as any of them holds it; one that is dropped while it is queued is never read,
// and one that is running has its request cancelled. A block that further ranks have yet to ask for
// lingers in memory after it is done. If they are so far behind that too many linger, the oldest go
// to the cache.
//
// A Fetch's destructor takes the lock of `Shared`, so none is ever dropped while that is held.
class Fetcher {
 public:
  class Fetch;

  explicit Fetcher(int threads_per_origin);

  std::shared_ptr<Fetch> Start(const Want& want, IoThreads::Turn turn);
  // Has `call` made, on any thread, once the fetch is done. False, and no call, if it is already.
  bool WhenDone(Fetch& fetch, std::function<void(const absl::Status&)> call);
  // Does the reading on this thread if no other has begun it.
  void Wait(const std::shared_ptr<Fetch>& fetch);

  // For how long the file's origin has had requests without answering any.
  absl::Duration SilentFor(const SlowFile& file) const { return threads_.SilentFor(file.origin); }

 private:
  struct Buffer {
    std::unique_ptr<char[]> data;  // NOLINT(*-avoid-c-arrays): not to be zeroed first.
    size_t capacity = 0;
  };
  struct Shared;

  // A thread may outlive the fetcher, since what it drops may be its last owner.
  const std::shared_ptr<Shared> shared_;
  IoThreads threads_;
  const Rebuildable rebuildable_;
};

class Fetcher::Fetch {
 public:
  Fetch(const Want& want, std::weak_ptr<Shared> shared);
  Fetch(const Fetch&) = delete;
  Fetch& operator=(const Fetch&) = delete;
  ~Fetch();

  bool done() const { return finished_; }
  // These two are for a fetch that is done. It has no bytes if they are in the cache instead.
  const absl::Status& status() const { return status_; }
  std::string_view bytes() const { return {buffer_.data.get(), buffer_.data ? bytes_ : 0}; }

 private:
  friend class Fetcher;
  friend struct Shared;

  bool IsAwaitedByMoreRanks() const;
  Block block() const { return BlockAt(file_id_, offset_, bytes_); }
  bool Store() const { return blocks_->Store(block(), bytes()); }

  const uint64_t file_id_;
  const uint64_t offset_;
  const size_t bytes_;
  const bool hold_;
  const bool store_;
  const int ranks_;
  const std::shared_ptr<BlockCache> blocks_;
  const std::weak_ptr<Shared> shared_;
  // Under the fetcher's lock. Whoever begins the fetch takes the file, which may own the fetcher.
  std::shared_ptr<const File> file_;
  // Read without the lock too. ThreadSanitizer can follow this, but not the library's `done_`.
  std::atomic<bool> finished_ = false;
  std::vector<std::function<void(const absl::Status&)>> calls_;
  std::set<int> ranks_seen_;
  size_t bytes_asked_ = 0;
  uint64_t place_in_lingering_ = 0;
  // These belong to the thread that began it, until it is done.
  Buffer buffer_;
  absl::Status status_;
  absl::Notification done_;
};

}  // namespace ladle
