// How a label version keeps one record's mask. mask_row.proto has the layout.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/codec/scratch.h"
#include "core/kernels/nearest.h"
#include "core/labels/row_format.h"
#include "core/render/point_map.h"
#include "core/targets/segmentation/class_runs.h"
#include "ladle/v1/mask_row.pb.h"

struct ZSTD_DCtx_s;

namespace ladle {

// A pixel's confidence is kept as its *level*: in hundredths, rounded down.
inline constexpr int kTopLevel = 100;
inline float ConfidenceOf(int level) { return static_cast<float>(1.0 * level / kTopLevel); }
// The lowest level that has at least this confidence.
uint8_t LevelAtLeast(float confidence);

inline constexpr int kMaxMaskClasses = UINT16_MAX;
inline constexpr int64_t kMaxGridPixels = 1 << 24;

// Where a grid of predictions lies on its image.
struct MaskPlacement {
  // As the teacher's dataset served it, and whether that was with `apply_exif_orientation`.
  Size image;
  bool is_upright = false;
  PointMap to_grid = {};
};

// A class of -1 is none. `levels` has no data if all are the top one. The row's top label is the
// commonest class, with the mean confidence of the pixels that have any.
absl::StatusOr<OpaqueRow> EncodeMaskRow(const MaskPlacement& placement,
                                        Plane<const int32_t> classes, Plane<const uint8_t> levels);

// Reads one row after another, and keeps its memory. It trusts nothing in them. Not thread-safe.
class MaskRowDecoder {
 public:
  // The most that it holds for each pixel of the grid, besides the row.
  static constexpr size_t kScratchBytesAPixel = 3;

  // The rest is about this row. Nothing is decompressed yet.
  absl::Status Open(std::string_view bytes, int num_classes);
  const MaskPlacement& placement() const { return placement_; }
  Size grid() const { return grid_; }

  // Fills `classes`, which has the grid's size. A pixel gets `ignored` if it has no class, or a
  // level below the one that `least` has for its class. `least` may be empty. T is uint8_t or
  // int32_t.
  template <typename T>
  absl::Status Classes(std::span<const uint8_t> least, T ignored, Plane<T> classes);
  // They last until the next call, and kernels may read past their end.
  absl::StatusOr<Plane<const uint8_t>> Levels();

 private:
  struct FreeContext {
    void operator()(ZSTD_DCtx_s* context) const;
  };

  absl::StatusOr<std::span<uint8_t>> Decompress(std::string_view frame, size_t most,
                                                Scratch<uint8_t>& memory);
  absl::Status ForEachRow(UseRuns use);

  v1::MaskRow row_;
  int num_classes_ = 0;
  MaskPlacement placement_;
  Size grid_;
  std::unique_ptr<ZSTD_DCtx_s, FreeContext> context_;
  Scratch<uint8_t> code_;
  Scratch<uint8_t> levels_;
};

}  // namespace ladle
