// The fields that say how a view shows its image.

#pragma once

#include <algorithm>
#include <array>

#include "core/fields/field.h"
#include "core/render/scene.h"

namespace ladle {

// Model Garden's `image_info`: the stored size, the size after the ops, the scale and the offset,
// each as height and width.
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

// `transform`: the matrix that takes a point (x, y, 1) of the image to the view.
using TransformMatrix = std::array<float, 9>;

inline Field TransformField() { return {v1::DATA_TYPE_FLOAT32, {3, 3}}; }

inline TransformMatrix TransformOf(const Scene& scene) {
  const PointMap& m = scene.forward();
  TransformMatrix matrix;
  std::ranges::copy(std::array{m.xx, m.xy, m.x0, m.yx, m.yy, m.y0, 0.0, 0.0, 1.0}, matrix.begin());
  return matrix;
}

}  // namespace ladle
