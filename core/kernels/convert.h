// The last kernel of every view: from pixels to tensor elements.

#pragma once

#include <array>

#include "core/kernels/image.h"

namespace ladle {

enum class ElementType { kUint8, kFloat32, kFloat16, kBfloat16 };

// value * scale + offset for each channel: a float32 multiply, then a separately rounded add.
struct ScaleOffset {
  std::array<float, kChannels> scale = {1, 1, 1};
  std::array<float, kChannels> offset = {0, 0, 0};

  bool operator==(const ScaleOffset&) const = default;
};

struct TensorFormat {
  ElementType type = ElementType::kUint8;
  bool channels_first = false;
  // Ignored for kUint8. The 16-bit types round the float32 result to nearest, ties to even.
  ScaleOffset scale_offset = {};
};

// Writes `source` packed at `destination`, which is aligned for the element type.
void ConvertToTensor(ImageView source, const TensorFormat& format, void* destination);

}  // namespace ladle
