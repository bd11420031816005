#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/render/traced_grid.h"
#include "core/targets/objects/shape_mask.h"
#include "ladle/v1/annotations.pb.h"

namespace ladle {

inline std::optional<double> MaskThreshold(const v1::ObjectDecoder& decoder) {
  if (!decoder.has_mask_binarize_threshold()) return std::nullopt;
  return decoder.mask_binarize_threshold();
}

// Reads one stored mask after another. Keeps its memory between them. Not thread-safe.
class MaskReader {
 public:
  // The mask must have the image's size. The levels of a PNG are those of DecodeMaskPng(); with a
  // `threshold`, those above it become 1 and the others 0. Those of a shape are 0 and 1.
  absl::Status Open(std::string_view mask, Size image, std::optional<double> threshold);

  // After an Open(), these write a value for each point: the level of the pixel that
  // it lies in, or the blend of four that tf.image.crop_and_resize gives.
  void SampleNearest(const TracedGrid& grid, uint8_t* to);
  void SampleLinear(const TracedGrid& grid, float* to);

 private:
  // Passed by value, so that loops keep it in registers.
  struct Levels {
    const uint8_t* stored;
    const uint8_t* table;
    ptrdiff_t width;
    // Of the first stored level, if the image's rows had that width.
    ptrdiff_t start;

    uint8_t At(int y, int x) const { return table[stored[y * width + x - start]]; }
  };

  // Of at least this part of the image.
  Levels LevelsOf(Rect window);

  Size image_;
  bool is_shape_ = false;
  ShapeMask shape_;
  std::vector<uint8_t> stored_;
  std::array<uint8_t, 256> table_;
};

}  // namespace ladle
