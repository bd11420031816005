#include "core/pipeline/opened_dataset.h"

#include "core/annotations/annotations.h"
#include "core/base/status.h"
#include "core/labels/dataset_labels.h"

namespace ladle {

absl::StatusOr<OpenedDataset> OpenedDataset::Open(const v1::Dataset& spec,
                                                  const std::filesystem::path& base,
                                                  const StorageOptions& storage) {
  OpenedDataset opened;
  LADLE_ASSIGN_OR_RETURN(opened.records, Dataset::Open(spec, base, storage));
  LADLE_ASSIGN_OR_RETURN(opened.labels, DatasetLabels::Open(opened.records, base, storage));
  LADLE_ASSIGN_OR_RETURN(opened.annotations, Annotations::Open(*opened.records, base));
  return opened;
}

}  // namespace ladle
