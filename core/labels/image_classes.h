#pragma once

#include "ladle/v1/config.pb.h"

namespace ladle {

// Whether the pipeline's classes are those of whole images, rather than of objects or pixels.
inline bool HasImageClasses(const v1::Pipeline& pipeline) {
  return !pipeline.has_detection() && !pipeline.has_segmentation();
}

}  // namespace ladle
