#include "server/live_catalog.h"

#include <algorithm>
#include <filesystem>

#include "core/base/status.h"
#include "core/batch/describe.h"
#include "core/tools/import/load_catalog.h"

namespace ladle {
namespace {

absl::Status CheckNothingBreaks(Catalog& old, Catalog& next) {
  const std::vector<std::string> old_datasets = old.DatasetNames();
  for (const std::string& name : next.DatasetNames()) {
    if (std::ranges::binary_search(old_datasets, name) && old.FindDataset(name).ok()) {
      LADLE_RETURN_IF_ERROR(next.FindDataset(name).status());
    }
  }
  for (const std::string& name : next.PipelineNames()) {
    const absl::Status status = CheckServable(next, name);
    if (!status.ok() && old.HasPipeline(name) && CheckServable(old, name).ok()) {
      return At("pipeline " + Quoted(name), status);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::shared_ptr<Catalog> LiveCatalog::current() const {
  const absl::MutexLock lock(mu_);
  return current_;
}

absl::StatusOr<std::unique_ptr<Catalog>> LiveCatalog::CatalogOf(const v1::Config& config) const {
  return Catalog::Create(config, "config", current()->base(), storage_, custom_ops_);
}

absl::Status LiveCatalog::Replace(const v1::Config& config, const std::set<std::string>& relisted) {
  const absl::MutexLock changing(changing_mu_);
  const std::shared_ptr<Catalog> old = current();
  LADLE_ASSIGN_OR_RETURN(std::shared_ptr<Catalog> next, CatalogOf(config));
  for (const std::string& name : next->DatasetNames()) {
    if (!relisted.contains(name)) next->KeepDataset(name, *old);
  }
  next->OpenDatasets(old.get());
  LADLE_RETURN_IF_ERROR(CheckWorthServing(*next, /*strict=*/true));
  const absl::MutexLock lock(mu_);
  current_ = std::move(next);
  return absl::OkStatus();
}

absl::Status LiveCatalog::Reload(bool strict) {
  const absl::MutexLock changing(changing_mu_);
  const std::shared_ptr<Catalog> old = current();
  std::error_code ignored;
  LADLE_ASSIGN_OR_RETURN(std::shared_ptr<Catalog> next,
                         std::filesystem::is_other(path_, ignored)
                             ? CatalogOf(old->config())
                             : LoadCatalog(path_, storage_, custom_ops_));
  next->OpenDatasets(old.get());
  LADLE_RETURN_IF_ERROR(At(path_, CheckNothingBreaks(*old, *next)));
  LADLE_RETURN_IF_ERROR(At(path_, CheckWorthServing(*next, strict)));
  const absl::MutexLock lock(mu_);
  current_ = std::move(next);
  return absl::OkStatus();
}

}  // namespace ladle
