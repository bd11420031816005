#include "core/pipeline/opened_dataset.h"

#include "core/base/status.h"
#include "core/formats/formats.h"
#include "core/labels/dataset_labels.h"
#include "core/pipeline/record_history.h"

namespace ladle {

absl::StatusOr<OpenedDataset> OpenedDataset::Open(const v1::Dataset& spec,
                                                  const std::filesystem::path& base,
                                                  const Storage& storage,
                                                  const OpenedDataset& previous) {
  OpenedDataset opened;
  LADLE_ASSIGN_OR_RETURN(opened.records, OpenDataset(spec, base, storage, previous.records));
  if (opened.records == previous.records) return previous;
  LADLE_ASSIGN_OR_RETURN(opened.images, ImageLoader::Create(opened.records, storage));
  LADLE_ASSIGN_OR_RETURN(opened.labels, DatasetLabels::Open(opened.records, base, storage));
  if (!spec.labels_dir().empty()) {
    opened.history = std::make_shared<RecordHistory>(opened, base, storage);
  }
  return opened;
}

}  // namespace ladle
