#pragma once

#include "ladle/v1/config.pb.h"
#include "ladle/v1/label_file.pb.h"

namespace ladle {

// Whether the pipeline's classes are those of whole images, rather than of objects or pixels.
inline bool HasImageClasses(const v1::Pipeline& pipeline) {
  return !pipeline.has_detection() && !pipeline.has_segmentation();
}

// Of the label versions that the pipeline can read.
inline v1::LabelKind LabelKindOf(const v1::Pipeline& pipeline) {
  if (HasImageClasses(pipeline)) return v1::LABEL_KIND_CLASSES;
  return pipeline.has_detection() ? v1::LABEL_KIND_BOXES : v1::LABEL_KIND_MASKS;
}

}  // namespace ladle
