#pragma once

#include <string>
#include <vector>

#include "core/labels/corrections.h"
#include "core/pipeline/catalog.h"

namespace ladle {

// Publishes corrections of a dataset's labels. Their classes are those of the config's pipelines on
// that dataset, which replace any in `options`.
absl::StatusOr<v1::LabelVersionInfo> CorrectLabels(Catalog& catalog, const std::string& dataset,
                                                   CorrectionOptions options,
                                                   const std::vector<Correction>& corrections);

}  // namespace ladle
