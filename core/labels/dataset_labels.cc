#include "core/labels/dataset_labels.h"

#include <algorithm>
#include <map>

#include "core/base/status.h"
#include "core/config/checks.h"

namespace ladle {
namespace {

template <typename T>
absl::StatusOr<std::shared_ptr<const T>> Shared(absl::StatusOr<T> made) {
  LADLE_RETURN_IF_ERROR(made.status());
  return std::make_shared<const T>(*std::move(made));
}

}  // namespace

absl::Status CheckLabelFolders(const v1::Config& config) {
  std::map<std::filesystem::path, std::string> owners;
  for (const auto& [name, dataset] : std::map(config.datasets().begin(), config.datasets().end())) {
    if (dataset.labels_dir().empty()) continue;
    const auto folder = std::filesystem::path(dataset.labels_dir() + "/").lexically_normal();
    const std::string& owner = owners.emplace(folder, name).first->second;
    const v1::Dataset& other = config.datasets().at(owner);
    if (!std::ranges::equal(dataset.input_path(), other.input_path()) ||
        dataset.split() != other.split()) {
      return Invalid("datasets.", name, ": labels_dir is also that of ", Quoted(owner),
                     ", which has other records; give each its own folder");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<DatasetLabels>> DatasetLabels::Open(
    const std::shared_ptr<const Dataset>& dataset, const std::filesystem::path& base,
    const Storage& storage, std::shared_ptr<const RecordIdentities> identities) {
  LADLE_ASSIGN_OR_RETURN(RecordLabels in_records, RecordLabels::Open(dataset));
  std::shared_ptr<DatasetLabels> labels(new DatasetLabels(dataset, std::move(in_records), storage));
  if (dataset->spec.labels_dir().empty()) return labels;
  if (identities == nullptr) identities = RecordIdentities::Of(dataset, storage);
  const LabeledData data = {dataset->num_records(), dataset->reader->manifest().records_hash,
                            std::move(identities), dataset};
  LADLE_RETURN_IF_ERROR(CheckRange("the number of records", data.num_records, {1, UINT32_MAX}));
  labels->versions_ = std::make_shared<VersionStore>(
      Folder(dataset->spec.labels_dir(), base, storage), data, storage.index_threads);
  return labels;
}

absl::StatusOr<std::shared_ptr<const RecordLabels::Scan>> DatasetLabels::ScanRecords() {
  return scans_.Get("", [this] { return Shared(in_records_.ScanAll(storage_)); });
}

absl::StatusOr<std::shared_ptr<VersionStore>> DatasetLabels::versions() const {
  if (versions_ != nullptr) return versions_;
  return Invalid("it has no label versions; give it a labels_dir in the server's config");
}

absl::StatusOr<std::shared_ptr<const RecordFilter>> DatasetLabels::FilterOf(
    const v1::Source& source) {
  return filters_.Get(FilterKey(source),
                      [&] { return Shared(RecordFilter::Make(*dataset_, source, storage_)); });
}

absl::StatusOr<std::shared_ptr<const RecordFilter>> DatasetLabels::UnscoredIn(
    const std::string& name, const RecordFilter* filter) {
  LADLE_ASSIGN_OR_RETURN(const auto store, versions());
  LADLE_ASSIGN_OR_RETURN(const auto version, store->Open(name));
  const std::string key = absl::StrCat(version->hash(), "/", filter == nullptr ? 0 : filter->hash);
  return unscored_.Get(key, [&] {
    std::vector<uint32_t> kept;
    const int64_t count =
        filter == nullptr ? dataset_->num_records() : filter->records->num_slots();
    for (int64_t slot = 0; slot < count; ++slot) {
      const int64_t record = filter == nullptr ? slot : filter->records->RecordAt(slot);
      if (version->top_labels()[record].label < 0 && !version->IsExcluded(record)) {
        kept.push_back(record);
      }
    }
    return Shared<RecordFilter>(RecordFilter::Of(std::move(kept)));
  });
}

absl::StatusOr<std::shared_ptr<const Selection>> DatasetLabels::Select(const TopLabels& labels,
                                                                       uint64_t hash,
                                                                       const v1::Labels& rules,
                                                                       int num_classes,
                                                                       const RecordFilter* filter) {
  const std::string key = absl::StrCat(hash, "/", filter == nullptr ? 0 : filter->hash, "/",
                                       num_classes, "/", rules.SerializeAsString());
  return selections_.Get(key, [&] {
    return Shared(filter == nullptr ? Selection::Make(labels, rules, num_classes)
                                    : filter->records->Narrow(labels, rules, num_classes));
  });
}

}  // namespace ladle
