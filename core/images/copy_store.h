#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/dataset.h"
#include "core/storage/cache/entry_log.h"

namespace ladle {

// A baseline JPEG that takes the place of a record's image: the image under `max_side`, or an
// irregular JPEG rewritten with the same pixels.
struct ImageCopy {
  // Of the original, upright.
  Size stored_size;
  // See CopyStore::FieldsOf().
  std::string_view fields;
  std::string_view seek_points;
  // Its EXIF orientation, if it has one, is to be applied.
  std::string_view jpeg;
};

// Keeps a dataset's copies in the cache, in a log for each container. A copy is found by its
// record's file name, place and digest, so a changed record has none, and a folder that gains files
// keeps those that it had. Thread-safe.
class CopyStore {
 public:
  struct Entry {
    const EntryLog* log = nullptr;
    uint64_t key = 0;
    EntryLog::Place place = {};
    // Whether the original still has to be read, for fields that were too large or malformed. The
    // key tells, so that reads can be planned without loading the entry.
    bool lacks_fields = false;
  };

  // `dataset` must outlive the store.
  CopyStore(const Dataset& dataset, const Storage& storage);

  std::optional<Entry> Find(int64_t index) const;
  // The result points into `buffer`. Empty if the entry is damaged or gone.
  static std::optional<ImageCopy> Load(const Entry& entry, std::string& buffer);
  // False if the cache did not take it.
  bool Store(int64_t index, const ImageCopy& copy) const;
  // False without a cache, and for a while after it has refused a copy.
  bool has_room() const;

  // Whether the other fields are kept with a copy, because the format cannot read them alone.
  bool keeps_fields() const { return keeps_fields_; }
  // Those fields, for a KeptRecord. Empty if they are not kept.
  std::string FieldsOf(const Record& record) const;

 private:
  Entry EntryOf(int64_t index) const;
  void MarkNowAndThen() const;

  const Dataset& dataset_;
  const bool keeps_fields_;
  // The keys that the settings name and records do not list.
  std::vector<std::string> aliases_;
  // One for each container, or none without a cache.
  std::deque<EntryLog> logs_;
  // These are in seconds since 1970.
  mutable std::atomic<int64_t> marked_ = 0;
  mutable std::atomic<int64_t> refused_ = 0;
};

}  // namespace ladle
