#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "core/images/image_loader.h"

namespace ladle {

class DatasetLabels;
class RecordHistory;

// A dataset and all that is kept beside it. Copies share everything.
struct OpenedDataset {
  // Relative paths in `spec` start at `base`. May take minutes. `previous` is empty or has the
  // same settings, and the result shares whatever of it has not changed.
  static absl::StatusOr<OpenedDataset> Open(const v1::Dataset& spec,
                                            const std::filesystem::path& base,
                                            const Storage& storage, const OpenedDataset& previous);

  std::shared_ptr<const Dataset> records;
  std::shared_ptr<const ImageLoader> images;
  std::shared_ptr<DatasetLabels> labels;
  // Null without a `labels_dir`.
  std::shared_ptr<RecordHistory> history;
};

}  // namespace ladle
