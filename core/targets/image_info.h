// Model Garden's `image_info`: the stored size, the size after the ops, the scale and the offset,
// each as height and width.

#pragma once

#include <algorithm>
#include <array>

#include "core/fields/field.h"
#include "core/render/scene.h"

namespace ladle {

using ImageInfo = std::array<float, 8>;

inline Field ImageInfoField() { return {v1::DATA_TYPE_FLOAT32, {4, 2}}; }

inline ImageInfo ImageInfoOf(const Scene& scene) {
  const Size image = scene.image();
  const Size frame = scene.frame();
  const Scene::Zoom y = scene.zoom_y();
  const Scene::Zoom x = scene.zoom_x();
  const std::array values = {1.0 * image.height, 1.0 * image.width, 1.0 * frame.height,
                             1.0 * frame.width,  y.scale,           x.scale,
                             y.offset,           x.offset};
  ImageInfo info;
  std::ranges::copy(values, info.begin());
  return info;
}

}  // namespace ladle
