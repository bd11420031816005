#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/synchronization/mutex.h"

namespace ladle {

// A list that never changes, and keeps the memory that it lies in alive.
template <typename T>
class Kept : public std::span<const T> {
 public:
  Kept() = default;
  Kept(std::shared_ptr<const void> items, size_t count)
      : std::span<const T>(static_cast<const T*>(items.get()), count), owner_(std::move(items)) {}

 private:
  std::shared_ptr<const void> owner_;
};

// Holds the lists that make up a dataset's index. The first few megabytes lie on the heap. The rest
// go to a mapped file, whose pages the kernel takes back when it needs them, so looking up a record
// costs the same either way.
//
// The file has no name, so no other process can cut it short under the mapping, and it cannot
// outlast a crash. Without a folder, or on a full disk, the heap has to do. Thread-safe.
class IndexMemory {
 public:
  explicit IndexMemory(std::string folder) : folder_(std::move(folder)) {}
  IndexMemory(const IndexMemory&) = delete;
  IndexMemory& operator=(const IndexMemory&) = delete;
  ~IndexMemory();

  // Copies a vector or a string.
  template <typename Items>
  Kept<typename Items::value_type> Keep(const Items& items) {
    return {Copy(std::as_bytes(std::span(items))), items.size()};
  }

 private:
  std::shared_ptr<const void> Copy(std::span<const std::byte> bytes);
  // Null if the file cannot take them.
  std::shared_ptr<const void> CopyToFile(std::span<const std::byte> bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const std::string folder_;
  absl::Mutex mu_;
  uint64_t heap_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  int descriptor_ ABSL_GUARDED_BY(mu_) = -1;
  // The mapping of the file from `window_start_` to `window_end_`, which is written up to `end_`.
  std::shared_ptr<const std::byte> window_ ABSL_GUARDED_BY(mu_);
  uint64_t window_start_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t window_end_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t end_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace ladle
