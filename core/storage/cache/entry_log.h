#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "core/storage/storage.h"

namespace ladle {

// Cache entries of any size, found by a 64-bit key. They are appended to one file, and their places
// to another, of which each process holds a table in memory.
//
// Any number of threads and processes may use the files at once, without locking them. Neither file
// is trusted: an entry's checksum is seeded with its key, so a place that is stale, or an entry
// that is torn or damaged, is simply not found. It never fails.
class EntryLog {
 public:
  struct Place {
    uint64_t offset = 0;
    size_t bytes = 0;
  };

  // `subject` names the files. The storage must have a cache folder.
  EntryLog(const std::string& subject, const Storage& storage);

  // What other processes have added is seen within about a second.
  std::optional<Place> Find(uint64_t key) const;
  void Prefetch(Place place) const;
  // The content, in `buffer`. If it is not there after all, the result is empty and the place is
  // forgotten.
  std::string_view Load(uint64_t key, Place place, std::string& buffer) const;
  // False if the cache did not take it.
  bool Add(uint64_t key, std::string_view content) const;

  // Keeps other entries from driving these out, for some minutes.
  void MarkUsed() const;

 private:
  // For when the entries have been removed, to make room or by the user.
  void Forget() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Reads the places that have been appended since the last time.
  void CatchUp() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  const std::shared_ptr<const LocalFile> entries_;
  const std::string places_path_;
  const std::shared_ptr<CacheSpace> space_;

  mutable absl::Mutex mu_;
  // The places are packed as in the file.
  mutable absl::flat_hash_map<uint64_t, uint64_t> places_ ABSL_GUARDED_BY(mu_);
  // Where the last known entry ends.
  mutable uint64_t end_ ABSL_GUARDED_BY(mu_) = 0;
  // How far the file of places has been read, and when, in seconds since 1970.
  mutable uint64_t read_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  mutable int64_t read_time_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace ladle
