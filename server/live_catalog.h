#pragma once

#include <memory>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "core/pipeline/catalog.h"

namespace ladle {

// The catalog of the config file as it was last found valid. Pipelines that were built from an
// earlier one keep what they use of it. Thread-safe.
class LiveCatalog {
 public:
  LiveCatalog(std::string path, Storage storage, CustomOps custom_ops,
              std::shared_ptr<Catalog> first)
      : path_(std::move(path)),
        storage_(std::move(storage)),
        custom_ops_(std::move(custom_ops)),
        current_(std::move(first)) {}

  std::shared_ptr<Catalog> current() const;

  // Reads the file again and indexes what is new, while the old catalog goes on serving. Changes
  // nothing if the file is invalid, or would break a dataset or pipeline that works now.
  // `strict` is as for CheckWorthServing(). Of a config from a pipe, only the data is read again.
  absl::Status Reload(bool strict);

  // Serves this config instead, unless one of its datasets does not open. Those that are open
  // already stay as they are, except for the `relisted`.
  absl::Status Replace(const v1::Config& config, const std::set<std::string>& relisted);

 private:
  absl::StatusOr<std::unique_ptr<Catalog>> CatalogOf(const v1::Config& config) const;

  const std::string path_;
  const Storage storage_;
  const CustomOps custom_ops_;
  // Held while the next catalog is made.
  absl::Mutex changing_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  mutable absl::Mutex mu_;
  std::shared_ptr<Catalog> current_ ABSL_GUARDED_BY(mu_);
};

}  // namespace ladle
