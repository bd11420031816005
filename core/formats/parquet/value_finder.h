#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/data/lazy_load.h"
#include "core/formats/parquet/parquet_index.h"

namespace ladle {

// Finds the values in place of one Parquet file. Thread-safe. Errors do not name the file.
//
// A section, which parquet_index.h explains, is *loaded* by the first call that needs one of its
// rows, and then stays so. A file without sections counts as one that is loaded from the start.
class ValueFinder {
 public:
  // One column of one section.
  struct Values {
    // What the entries' offsets refer to. Null if the column is not in place.
    std::shared_ptr<const File> pages = nullptr;
    Kept<PagePiece> pieces = {};
    Kept<RecordEntry> entries = {};
  };
  struct Value {
    const Values* among = nullptr;
    RecordEntry entry = {};
    // See ParquetIndex::Section.
    uint64_t image_offset = 0;
  };

  // The sections' indexes go to `indexes`. The shard's `memory` must outlive the finder.
  ValueFinder(const StoredShard& shard, const ParquetIndex& index, std::string image_key,
              Cache indexes, Storage storage);

  bool IsLoaded(int64_t row) const;
  // May wait for a bucket, unless the row is loaded. `column` must be in place.
  absl::StatusOr<Value> Find(int64_t row, size_t column) const;
  // Sees to it that every section's index is stored, and loads none. Fails with NotIndexed() if one
  // is missing and may not be built.
  absl::Status IndexAll(MayRead may_read) const;
  // Of the digests of all the values in place, however the file is divided. Loads every section.
  absl::StatusOr<uint64_t> HashOfValues() const;

 private:
  struct Section {
    // It guards `columns`.
    LazyLoad loading;
    std::vector<Values> columns;
  };

  size_t SectionOf(int64_t row) const;
  StoredShard Stored(MayRead may_read) const;
  absl::StatusOr<ParquetIndex> Index(size_t section, MayRead may_read) const;
  absl::Status Load(size_t section) const;
  void Keep(size_t section, const StoredShard& shard, const ParquetIndex& index) const;
  void DropFooter() const;

  const std::shared_ptr<const File> direct_;
  // Null for a file without sections.
  const std::shared_ptr<const File> cached_;
  IndexMemory& memory_;
  const std::string image_key_;
  const Cache indexes_;
  const Storage storage_;
  // Where each section starts, and then where the last one ends.
  const std::vector<ParquetIndex::Section> starts_;
  mutable std::vector<Section> sections_;
  mutable std::atomic<size_t> num_loaded_ = 0;

  // It is read when a section first has to be built, and kept until all are loaded.
  mutable absl::Mutex footer_mu_;
  mutable std::shared_ptr<const ParquetFooter> footer_ ABSL_GUARDED_BY(footer_mu_);
};

}  // namespace ladle
