// Lists of the records that a dataset has had, in its `labels_dir`. docs/internals/files.md gives
// their layout.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "core/labels/record_identities.h"
#include "core/storage/folder.h"
#include "ladle/v1/record_list.pb.h"

namespace ladle {

// A list's file, with its header verified. Errors do not name the file.
struct RecordList {
  static absl::StatusOr<RecordList> Read(std::shared_ptr<const File> file);

  // What Reader::HashForPlans() gave for these records.
  std::string HashForPlans() const;
  std::vector<ShardMark> shards() const;
  absl::StatusOr<std::string> ReadIdentities() const;

  std::shared_ptr<const File> file;
  v1::RecordListHeader header;
};

// One dataset's lists. Other servers share them, and a list never changes. Every method may wait
// for storage. Thread-safe.
class RecordLists {
 public:
  RecordLists(const Folder& labels_dir, std::shared_ptr<const Dataset> present,
              std::shared_ptr<const RecordIdentities> identities, int threads);

  // Stores the list of the present records, unless there is one.
  absl::Status KeepPresent();

  // `hash` is as in a plan, or as in a label version.
  absl::StatusOr<std::optional<RecordList>> Find(const std::string& hash) const;
  absl::StatusOr<std::vector<RecordList>> FindAllWith(int64_t num_records) const;

  // The present index of each listed record. FAILED_PRECONDITION if some are gone.
  absl::StatusOr<std::vector<uint32_t>> FindRecordsOf(const RecordList& list) const;

 private:
  absl::Status WritePresent(Folder::Append append) const;
  absl::StatusOr<std::vector<RecordList>> ReadAll(
      absl::FunctionRef<bool(std::string_view name)> is_wanted) const;

  const Folder folder_;
  const std::shared_ptr<const Dataset> present_;
  const std::shared_ptr<const RecordIdentities> identities_;
  const int threads_;
  // So that many ranks that arrive at once make the list once.
  absl::Mutex keeping_;
};

// Of what the records hold besides their images and names, where their identities do not cover it.
absl::StatusOr<uint64_t> HashOtherFields(const Dataset& dataset, int threads);

}  // namespace ladle
