#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/draft.h"
#include "core/labels/recent.h"
#include "core/labels/version_file.h"
#include "core/storage/folder.h"

namespace ladle {

// Names become file names.
absl::Status CheckVersionName(const std::string& version);

// One dataset's `labels_dir`. It believes nothing about the folder without looking, since other
// servers share it. Names must have been checked. Every method may wait for storage. Thread-safe.
class VersionStore {
 public:
  VersionStore(Folder folder, const LabeledData& data, int threads)
      : folder_(std::move(folder)), data_(data), threads_(threads) {}

  const LabeledData& data() const { return data_; }

  // Published or not, sorted by name.
  absl::StatusOr<std::vector<v1::LabelVersionInfo>> List() const;
  v1::LabelVersionInfo Describe(const std::string& version) const;

  absl::StatusOr<bool> IsPublished(const std::string& version) const;
  // NOT_FOUND tells what there is instead.
  absl::StatusOr<std::shared_ptr<const LabelVersion>> Open(const std::string& version);
  absl::Status Delete(const std::string& version);

  // The same object for all the writers in this process.
  std::shared_ptr<Draft> DraftOf(const std::string& version);
  // Turns a draft whose ranks have all closed into the version, unless another server has.
  absl::Status Publish(const std::string& version, const Draft& draft, bool imported);
  absl::Status RemoveDraft(const std::string& version) const;

 private:
  absl::StatusOr<std::vector<std::string>> Names() const;
  absl::Status NotPublished(const std::string& version) const;

  const Folder folder_;
  const LabeledData data_;
  const int threads_;
  Recent<const LabelVersion> versions_{2};
  Recent<Draft> drafts_{0};
};

}  // namespace ladle
