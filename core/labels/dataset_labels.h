#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "core/labels/filter.h"
#include "core/labels/recent.h"
#include "core/labels/record_labels.h"
#include "core/labels/selection.h"
#include "core/labels/version_store.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// Datasets that shared a `labels_dir` would take each other's names, and delete each other's
// versions.
absl::Status CheckLabelFolders(const v1::Config& config);

// All the labels of one dataset: those in its records, its versions, and selections from either.
// It also keeps the filters that those start from. Every method may wait for storage. Thread-safe.
class DatasetLabels {
 public:
  // A relative `labels_dir` starts at `base`. `identities` are by default found in the dataset.
  static absl::StatusOr<std::shared_ptr<DatasetLabels>> Open(
      const std::shared_ptr<const Dataset>& dataset, const std::filesystem::path& base,
      const Storage& storage, std::shared_ptr<const RecordIdentities> identities = nullptr);

  const RecordLabels& in_records() const { return in_records_; }
  absl::StatusOr<std::shared_ptr<const RecordLabels::Scan>> ScanRecords();

  // Fails if the dataset has no `labels_dir`.
  absl::StatusOr<std::shared_ptr<VersionStore>> versions() const;

  // Of a source that has one.
  absl::StatusOr<std::shared_ptr<const RecordFilter>> FilterOf(const v1::Source& source);

  // The records that pass `filter`, which may be null, and that the version neither labels nor
  // excludes. There may be none.
  absl::StatusOr<std::shared_ptr<const RecordFilter>> UnscoredIn(const std::string& version,
                                                                 const RecordFilter* filter);

  // `hash` identifies `labels`. Selects among the records that pass `filter`, which may be null.
  absl::StatusOr<std::shared_ptr<const Selection>> Select(const TopLabels& labels, uint64_t hash,
                                                          const v1::Labels& rules, int num_classes,
                                                          const RecordFilter* filter);

 private:
  DatasetLabels(std::shared_ptr<const Dataset> dataset, RecordLabels in_records, Storage storage)
      : dataset_(std::move(dataset)),
        in_records_(std::move(in_records)),
        storage_(std::move(storage)) {}

  const std::shared_ptr<const Dataset> dataset_;
  const RecordLabels in_records_;
  const Storage storage_;
  std::shared_ptr<VersionStore> versions_;
  Recent<const RecordLabels::Scan> scans_{1};
  Recent<const RecordFilter> filters_{4};
  Recent<const RecordFilter> unscored_{1};
  Recent<const Selection> selections_{4};
};

}  // namespace ladle
