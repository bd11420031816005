// The last kernel of every view: from pixels to tensor elements.

#pragma once

#include <array>
#include <span>

#include "core/kernels/image.h"

namespace ladle {

enum class ElementType { kUint8, kFloat32, kFloat16, kBfloat16, kFloat64 };

// kGray is a single channel: Pillow's convert("L").
enum class ChannelOrder { kRgb, kBgr, kGray };

// value * scale + offset for each output channel: a float32 multiply, then a separately rounded
// add.
struct ScaleOffset {
  std::array<float, kChannels> scale = {1, 1, 1};
  std::array<float, kChannels> offset = {0, 0, 0};

  bool operator==(const ScaleOffset&) const = default;
};

struct TensorFormat {
  ElementType type = ElementType::kUint8;
  bool channels_first = false;
  // Ignored for kUint8. The 16-bit types round the float32 result to nearest, ties to even, and
  // kFloat64 widens it.
  ScaleOffset scale_offset = {};
  ChannelOrder channels = ChannelOrder::kRgb;
};

// Writes `source` packed at `destination`, which is aligned for the element type.
void ConvertToTensor(ImageView source, const TensorFormat& format, void* destination);

// Writes `source` as elements of a floating `type`, rounded as ConvertToTensor() rounds.
void ConvertFloats(std::span<const float> source, ElementType type, void* destination);

// Adds each of `addends` to the value at the same place.
void AddFloats(std::span<const float> addends, float* values);

}  // namespace ladle
