// A record's row in a label version of boxes. docs/internals/files.md gives its bytes.

#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/labels/row_format.h"

namespace ladle {

class LabelVersion;

struct ScoredBox {
  // Left, top, right and bottom, in the image's pixels.
  std::array<float, 4> sides = {};
  int32_t label = 0;
  float score = 0;

  float width() const { return sides[2] - sides[0]; }
  float height() const { return sides[3] - sides[1]; }
  TopLabel top() const { return {label, score}; }
};

struct BoxRow {
  // The record must have a row in `version`, which must be one of boxes.
  static absl::StatusOr<BoxRow> Read(const LabelVersion& version, int64_t record);
  // Fails with DATA_LOSS unless each box lies in the image, and has a possible class and score.
  static absl::StatusOr<BoxRow> Decode(std::string_view bytes, int num_classes);
  // The boxes in a row of this length.
  static size_t CountIn(size_t bytes);

  // The top label is that of the first box, or without any, class 0 with confidence 0.
  OpaqueRow Encode() const;

  // Of the image, and whether it had been turned by its EXIF orientation.
  int32_t height = 0;
  int32_t width = 0;
  bool is_upright = false;
  // The highest score first.
  std::vector<ScoredBox> boxes = {};
};

}  // namespace ladle
