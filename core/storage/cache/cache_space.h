#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace ladle {

// The eviction priority of each kind of entry. The lowest saves least for each byte, and goes
// first.
enum class Priority { kBlock, kSeekPoints, kIndex };

// Keeps a cache folder within its bound. Processes that share the folder need no lock: each counts
// what it writes, and now and then looks at what is really there. Only files with the names of
// entries are counted or removed. Thread-safe.
class CacheSpace {
 public:
  // Entries in use are marked at least this often.
  static constexpr absl::Duration kMarkEvery = absl::Minutes(1);

  CacheSpace(std::filesystem::path folder, uint64_t max_bytes);

  const std::filesystem::path& folder() const { return folder_; }
  // Makes the folder, for its owner alone, unless it is there. Users may delete it at any time.
  void MakeFolder() const;

  // Makes room for `bytes` at the cost of entries of a lower priority, and then calls `write`.
  absl::Status Spend(uint64_t bytes, Priority priority, absl::FunctionRef<absl::Status()> write);

  // How many bytes the folder may take: the bound, or less on a small disk.
  uint64_t Limit();
  // How many bytes of blocks would stay. None for a while after a write has failed.
  uint64_t RoomForBlocks();

 private:
  // Counts the folder. If `needed` more bytes would nearly fill it, removes entries.
  void Recount(uint64_t needed, Priority priority) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const std::filesystem::path folder_;
  const uint64_t max_bytes_;
  absl::Mutex mu_;
  // These are as the last count found them.
  absl::Time counted_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
  uint64_t limit_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t found_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t room_for_blocks_ ABSL_GUARDED_BY(mu_) = 0;
  // The bytes that were written since then, and those that are being written now.
  uint64_t written_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t writing_ ABSL_GUARDED_BY(mu_) = 0;
  // When there was last no room for an entry, and its priority.
  absl::Time refused_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
  Priority refused_priority_ ABSL_GUARDED_BY(mu_) = Priority::kBlock;
  absl::Time failed_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
};

// Puts off an entry's removal.
void MarkUsed(const std::filesystem::path& entry);

}  // namespace ladle
