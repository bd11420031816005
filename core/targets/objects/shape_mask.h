#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "core/kernels/image.h"

namespace ladle {

// Gives polygons and run lengths the pixels that pycocotools gives them. It finds the stretches
// that a mask covers in each column, which takes time only for its outline, and paints from those
// just the points that are asked for. Keeps its memory from one mask to the next. Not thread-safe.
class ShapeMask {
 public:
  // `shape` is a serialised ObjectShape. This finds all of its faults, which are bad records.
  absl::Status Open(std::string_view shape, Size image);

  // After an Open(), writes 0 or 1 for each of these rows and columns of the image, row by row. A
  // number may repeat, and -1 stands for a place outside. The other rows must lie together, and
  // either rise or fall.
  void Paint(std::span<const int> rows, std::span<const int> columns, uint8_t* to);

 private:
  // On the tracing grid.
  struct Corner {
    int x, y;
  };
  // Where the outline passes over the middle of column `x`, above row `y`.
  struct Crossing {
    int x, y;
  };
  // The pixels of column `x` from row `top` up to `bottom`, of which there is at least one.
  struct Stretch {
    int x, top, bottom;

    auto operator<=>(const Stretch&) const = default;
  };

  void AddCrossings(Corner a, Corner b);
  void TracePolygon(std::span<const Corner> corners);
  void TraceRuns();
  // Leaves `stretches_` sorted, and without overlaps.
  void Trace();

  Size image_;
  std::vector<uint32_t> runs_;
  // Of one polygon after another, and where each ends.
  std::vector<Corner> corners_;
  std::vector<size_t> ends_;

  std::vector<Crossing> crossings_;
  std::vector<int> column_ends_;
  std::vector<int> rows_;
  std::vector<Stretch> stretches_;
};

}  // namespace ladle
