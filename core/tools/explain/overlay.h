#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/kernels/image.h"
#include "core/render/point_map.h"

namespace ladle {

struct ShownObject {
  // In the view's pixels.
  Box box;
  // Decides the colour.
  int64_t class_id;
  std::string caption;
  // Each value is 0 outside the object, up to 255 inside. Empty without masks.
  std::vector<uint8_t> mask = {};
  Size mask_size = {};
  // From the view's pixels to the mask's.
  PointMap to_mask = {};
};

struct ShownMask {
  std::vector<int32_t> classes;
  Size size;
  // From the view's pixels to the mask's.
  PointMap to_mask;
  int32_t ignore_label;
};

// Tints each class but 0 in a colour of its own, outlines it, and hatches what is ignored.
// `picture` has the view's size.
void DrawMask(const ShownMask& mask, MutableImageView picture);

// Draws on `picture`, which shows a view of the given size, perhaps scaled.
void DrawObjects(std::span<const ShownObject> objects, Size view, MutableImageView picture);

}  // namespace ladle
