#include "core/pipeline/record_history.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/data/reader_view.h"
#include "core/labels/dataset_labels.h"
#include "core/labels/image_classes.h"
#include "core/labels/source_labels.h"
#include "core/labels/version_store.h"
#include "core/labels/view_identities.h"
#include "core/pipeline/class_numbering.h"

namespace ladle {
namespace {

Manifest ManifestOf(const v1::RecordListHeader& list) {
  return {.num_records = list.num_records(),
          .shard_sizes = {list.shard_sizes().begin(), list.shard_sizes().end()},
          .records_hash = list.records_hash(),
          .hash_by_method = list.hash_by_method(),
          .field_hashes = {list.field_hashes().begin(), list.field_hashes().end()}};
}

bool ReadsStoredLabels(const v1::Pipeline& spec, const std::string& dataset) {
  return std::ranges::any_of(spec.sources(), [&](const v1::Source& source) {
    return source.dataset() == dataset && ReadsStoredClasses(source);
  });
}

}  // namespace

RecordHistory::RecordHistory(const OpenedDataset& present, std::filesystem::path base,
                             Storage storage)
    : present_(present.records),
      identities_((*present.labels->versions())->data().identities),
      base_(std::move(base)),
      storage_(std::move(storage)),
      lists_(Folder(present_->spec.labels_dir(), base_, storage_), present_, identities_,
             storage_.index_threads) {}

absl::StatusOr<std::shared_ptr<const RecordHistory::Earlier>> RecordHistory::Open(
    const RecordList& list) {
  return earlier_.Get(list.HashForPlans(), [&] { return Restore(list); });
}

absl::StatusOr<std::shared_ptr<const RecordHistory::Earlier>> RecordHistory::Restore(
    const RecordList& list) const {
  LADLE_ASSIGN_OR_RETURN(std::vector<uint32_t> records, lists_.FindRecordsOf(list));
  auto view =
      std::make_unique<ReaderView>(std::shared_ptr<const Reader>(present_, present_->reader.get()),
                                   std::move(records), ManifestOf(list.header));
  // The first image sets any size that no op fixes, and a new record may have taken its place.
  LADLE_ASSIGN_OR_RETURN(const Schema inferred, InferSchema(present_->spec, *view));
  Schema schema = present_->schema;
  schema.first = inferred.first;

  auto earlier = std::make_shared<Earlier>();
  OpenedDataset& opened = earlier->dataset;
  opened.records = std::make_shared<const Dataset>(
      present_->spec, present_->file_type, std::move(view), std::move(schema), present_->traits);
  LADLE_ASSIGN_OR_RETURN(opened.images, ImageLoader::Create(opened.records, storage_));
  LADLE_ASSIGN_OR_RETURN(
      opened.labels,
      DatasetLabels::Open(opened.records, base_, storage_,
                          IdentitiesOfView(opened.records, identities_, list.shards())));
  LADLE_ASSIGN_OR_RETURN(const uint64_t fields,
                         HashOtherFields(*opened.records, storage_.index_threads));
  earlier->has_same_fields = fields == list.header.fields_hash();
  return earlier;
}

absl::StatusOr<OpenedDataset> WithWantedRecords(const OpenedDataset& present,
                                                const std::string& name,
                                                const SegmentSpec& wanted) {
  const auto hash = wanted.records.find(name);
  if (hash == wanted.records.end() || present.history == nullptr ||
      hash->second == present.records->reader->HashForPlans()) {
    return present;
  }
  const bool reads_labels = ReadsStoredLabels(wanted.spec, name);
  // A list cannot tell whether a mask has changed.
  if (reads_labels && !HasImageClasses(wanted.spec)) return present;
  const std::string place = "dataset " + Quoted(name);
  LADLE_ASSIGN_OR_RETURN(const std::optional<RecordList> list,
                         At(place, present.history->lists().Find(hash->second)));
  if (!list) return present;
  LADLE_ASSIGN_OR_RETURN(const auto earlier, At(place, present.history->Open(*list)));
  if (!earlier->has_same_fields && (reads_labels || !wanted.spec.features().empty())) {
    return present;
  }
  // Pipelines hold the records, and so keep all of this from being made again for the next stream.
  OpenedDataset opened = earlier->dataset;
  opened.records = {earlier, opened.records.get()};
  return opened;
}

}  // namespace ladle
