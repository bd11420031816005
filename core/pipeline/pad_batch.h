#pragma once

#include "absl/status/statusor.h"
#include "core/kernels/image.h"
#include "ladle/v1/config.pb.h"

namespace ladle {

// A pipeline's `pad_batch`, checked and with its defaults.
struct PadBatch {
  static absl::StatusOr<PadBatch> Read(const v1::PadBatch& spec);

  // The least size of a batch that holds an image of this one.
  Size Around(Size image) const;

  int multiple;
  // The greatest size of a batch.
  Size room;
  Rgb fill;
};

}  // namespace ladle
