#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/draft.h"
#include "core/labels/label_version.h"
#include "core/labels/recent.h"
#include "core/labels/record_keys.h"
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
  // With the corrections of the versions in `corrections` laid over it; `version` may then be
  // empty. NOT_FOUND tells what there is instead.
  absl::StatusOr<std::shared_ptr<const LabelVersion>> Open(
      const std::string& version, std::span<const std::string> corrections = {}) const;
  // Refuses the base of another version or of a draft.
  absl::Status Delete(const std::string& version);
  // Lets a version of format 1 follow its records. Its own file and its hash stay as they are, so
  // no run notices. Returns false if it did so already.
  absl::StatusOr<bool> Upgrade(const std::string& version) const;
  // Opens a version that a new one is about to rest on, and upgrades it if need be.
  absl::StatusOr<std::shared_ptr<const LabelVersion>> OpenAsBase(const std::string& base) const;

  absl::StatusOr<std::shared_ptr<const RecordKeys>> keys() const;

  // The same object for all the writers in this process.
  std::shared_ptr<Draft> DraftOf(const std::string& version);
  // Call on joining a draft, with an empty name for none. Fails if its writers disagree.
  absl::Status SettleBase(const std::string& version, const std::string& base) const;
  // Turns a draft whose ranks have all closed into the version, unless another server has.
  absl::Status Publish(const std::string& version, const Draft& draft, bool imported);
  absl::Status RemoveDraft(const std::string& version) const;
  // Publishes a version that was made in memory. It is no error if the very same one exists.
  absl::Status Publish(const std::string& version, std::string_view content) const;

 private:
  // The files that a version is made of, the lowest first, and what identifies them.
  struct Stack {
    std::vector<VersionLayer> layers;
    std::string key;
  };

  absl::StatusOr<std::vector<std::string>> Names() const;
  absl::Status NotPublished(const std::string& version) const;
  absl::StatusOr<VersionLayer> OpenLayer(const std::string& version) const;
  absl::StatusOr<Stack> OpenStack(const std::string& version) const;
  absl::Status DescribePublished(const std::string& version, v1::LabelVersionInfo& info) const;
  absl::StatusOr<LabelVersion::Counts> CountsOf(const std::string& version,
                                                const std::string& key) const;
  // Empty if it has none, published or not.
  absl::StatusOr<std::string> BaseOf(const std::string& version) const;
  absl::StatusOr<std::string> BaseOfDraft(const std::string& version) const;

  const Folder folder_;
  const LabeledData data_;
  const int threads_;
  mutable Recent<const LabelVersion> versions_{2};
  mutable Recent<const RecordKeys> keys_{1};
  Recent<Draft> drafts_{0};
  // Trainers list the versions over and over while they wait for one. By Stack::key.
  mutable absl::Mutex counts_mu_;
  mutable std::map<std::string, absl::StatusOr<LabelVersion::Counts>> counts_
      ABSL_GUARDED_BY(counts_mu_);
};

}  // namespace ladle
