// Lets a run go on with the records that it has, while their dataset grows.
//
// A plan names each dataset's records by their hash. Before a server hands out a plan, it stores
// the list of those records in the dataset's `labels_dir`, if there is one. Any server that has
// other records by now finds the listed ones among them, and serves them under their old numbers as
// a dataset of their own. So nothing that is built on a dataset needs to know of this.

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/recent.h"
#include "core/labels/record_lists.h"
#include "core/pipeline/opened_dataset.h"
#include "core/pipeline/segment.h"

namespace ladle {

// The earlier states of one dataset. Every method may wait for storage. Thread-safe.
class RecordHistory {
 public:
  // `present` must have a `labels_dir`, which starts at `base` if it is relative.
  RecordHistory(const OpenedDataset& present, std::filesystem::path base, Storage storage);

  RecordLists& lists() { return lists_; }

  struct Earlier {
    OpenedDataset dataset;
    // Whether the records still have the labels and other fields that they had.
    bool has_same_fields = false;
  };
  // FAILED_PRECONDITION if some of the listed records are gone.
  absl::StatusOr<std::shared_ptr<const Earlier>> Open(const RecordList& list);

 private:
  absl::StatusOr<std::shared_ptr<const Earlier>> Restore(const RecordList& list) const;

  const std::shared_ptr<const Dataset> present_;
  const std::shared_ptr<const RecordIdentities> identities_;
  const std::filesystem::path base_;
  const Storage storage_;
  RecordLists lists_;
  Recent<const Earlier> earlier_{2};
};

// Dataset `name` with the records that `wanted` names for it. If there is no list of those, it is
// `present`, so that comparing the plans names the difference.
absl::StatusOr<OpenedDataset> WithWantedRecords(const OpenedDataset& present,
                                                const std::string& name, const SegmentSpec& wanted);

}  // namespace ladle
