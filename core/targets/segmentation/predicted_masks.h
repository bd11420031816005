// A teacher's masks on their way into a label version. version_masks.h takes them out again.

#pragma once

#include "absl/status/status.h"
#include "core/data/dataset.h"

namespace ladle {
namespace v1 {
class Pipeline;
class WriteLabelsRequest;
}  // namespace v1
class LabelWriter;

// Places the request's masks on the images of `dataset`. Drops what was predicted for padding, and
// any detail that is finer than the image's own pixels.
absl::Status AddMasks(const v1::WriteLabelsRequest& request, const v1::Pipeline& scoring,
                      const Dataset& dataset, LabelWriter& writer);

}  // namespace ladle
