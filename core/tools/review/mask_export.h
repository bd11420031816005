// A version's masks in the stored images' own sizes, for use outside Ladle.

#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/labels/label_version.h"
#include "core/targets/segmentation/version_masks.h"
#include "ladle/v1/label_messages.pb.h"

namespace ladle {

// What a pixel without a class has: 255, or with more classes than that, 65535.
int ExportedIgnoreLabel(const LabelVersion& version);

struct MaskExport {
  // On a disk or in a bucket. One that has any files is refused without `overwrite`, and even
  // with it if one is named after a record that gets no mask.
  std::string folder;
  bool overwrite = false;
  // Less confident pixels get no class.
  float min_confidence = 0;
  int threads = 1;
};

struct ExportedMasks {
  int64_t count = 0;
  // Lines of YAML, with which the dataset reads them back.
  std::string settings;
};

// Writes a gray PNG for each record that has a mask and that `wants` accepts. They are named after
// their images if every image has a name of its own that stays inside the folder.
absl::StatusOr<ExportedMasks> ExportMasks(const LabelVersion& version, const Dataset& dataset,
                                          const MaskExport& options,
                                          absl::FunctionRef<bool(int64_t record)> wants);

// For ReadLabels. Leaves `mask` empty if the record has none.
absl::Status DeflateMask(const LabelVersion& version, const Dataset& dataset, int64_t record,
                         bool with_confidences, const ReserveBytes& reserve,
                         v1::ReadLabelsResponse::Mask& mask);

}  // namespace ladle
