#include "core/targets/segmentation/predicted_masks.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/base/status.h"
#include "core/codec/limits.h"
#include "core/config/checks.h"
#include "core/labels/label_writer.h"
#include "core/targets/row_geometry.h"
#include "core/targets/segmentation/mask_classes.h"
#include "core/targets/segmentation/mask_row.h"
#include "ladle/v1/label_messages.pb.h"

namespace ladle {
namespace {

constexpr int kBoxNumbers = 4;

Size GridOf(const v1::PredictedMasks& masks) { return {masks.height(), masks.width()}; }

absl::Status CheckShapes(const v1::WriteLabelsRequest& request) {
  const v1::PredictedMasks& masks = request.masks();
  for (const int side :
       {masks.height(), masks.width(), masks.batch_height(), masks.batch_width()}) {
    LADLE_RETURN_IF_ERROR(CheckRange("a side of the masks", side, {1, kMaxImageSide}));
  }
  const int64_t each = GridOf(masks).pixels();
  LADLE_RETURN_IF_ERROR(CheckRange("the pixels of a mask", each, {1, kMaxGridPixels}));
  const int64_t rows = request.index_size();
  const int64_t class_bytes = std::ssize(masks.classes());
  if (request.geometry_size() != rows || masks.image_box_size() != kBoxNumbers * rows ||
      (class_bytes != rows * each && class_bytes != 2 * rows * each) ||
      (!masks.confidences().empty() && std::ssize(masks.confidences()) != rows * each)) {
    return Invalid("masks need a geometry, an image_box, and ", each, " classes for each of the ",
                   rows, " rows, and as many confidences or none");
  }
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (std::ranges::all_of(masks.image_box(), is_finite)) return absl::OkStatus();
  return Invalid("image_box must be finite");
}

// The pixels of a picture that the box reaches into by more than rounding error. May be empty.
Rect PixelsUnder(const Box& box, Size picture) {
  constexpr double kSlack = 0.01;
  const auto within = [](double at, int extent) {
    return static_cast<int>(at > 0 ? std::min<double>(at, extent) : 0);
  };
  const int top = within(std::floor(box.ymin + kSlack), picture.height);
  const int left = within(std::floor(box.xmin + kSlack), picture.width);
  const int bottom = within(std::ceil(box.ymax - kSlack), picture.height);
  const int right = within(std::ceil(box.xmax - kSlack), picture.width);
  return {top, left, {std::max(bottom - top, 0), std::max(right - left, 0)}};
}

PointMap Into(Rect rect) { return {.x0 = -1.0 * rect.left, .y0 = -1.0 * rect.top}; }

// A part of one row's prediction.
struct Grid {
  Plane<const int32_t> class_plane() const { return {classes.data(), size}; }
  Plane<const uint8_t> level_plane() const {
    return {levels.empty() ? nullptr : levels.data(), size};
  }

  Size size;
  PointMap from_image;
  std::vector<int32_t> classes = {};
  std::vector<uint8_t> levels = {};
};

absl::Status ReadWindow(const v1::WriteLabelsRequest& request, size_t row, Rect window,
                        int num_classes, Grid& grid) {
  const v1::PredictedMasks& masks = request.masks();
  const size_t pixels = GridOf(masks).pixels();
  const bool is_wide = masks.classes().size() > request.index_size() * pixels;
  const auto* const classes = reinterpret_cast<const uint8_t*>(masks.classes().data());
  const int none = is_wide ? UINT16_MAX : UINT8_MAX;
  grid.classes.resize(window.size.pixels());
  int32_t* to = grid.classes.data();
  for (int y = window.top; y < window.bottom(); ++y) {
    const size_t first = row * pixels + size_t{1} * y * masks.width() + window.left;
    const size_t end = first + window.size.width;
    for (size_t at = first; at < end; ++at) {
      const int label = is_wide ? classes[2 * at] | classes[2 * at + 1] << 8 : classes[at];
      if (label >= num_classes && label != none) {
        return Invalid("its mask has class ", label, ", which is outside 0 to ", num_classes - 1,
                       " and is not the scoring pipeline's ignore_label");
      }
      *to++ = label == none ? -1 : label;
    }
    if (const char* const levels = masks.confidences().data(); !masks.confidences().empty()) {
      grid.levels.insert(grid.levels.end(), levels + first, levels + end);
    }
  }
  if (grid.levels.empty()) return absl::OkStatus();
  return CheckRange("a confidence in hundredths", std::ranges::max(grid.levels), {0, kTopLevel});
}

// What `fine` says about each of these pixels of the image.
Grid OnImagePixels(const Grid& fine, Rect pixels) {
  Grid grid = {pixels.size, Into(pixels)};
  const PointMap m = Chained(Inverse(grid.from_image), fine.from_image);
  const PillowAffine to_fine = {m.xx, m.xy, m.x0, m.yx, m.yy, m.y0};
  grid.classes.resize(grid.size.pixels());
  WarpPlane<int32_t>(fine.class_plane(), to_fine, -1, {grid.classes.data(), grid.size});
  if (fine.levels.empty()) return grid;
  grid.levels.resize(grid.size.pixels());
  WarpPlane<uint8_t>(fine.level_plane(), to_fine, 0, {grid.levels.data(), grid.size});
  return grid;
}

absl::StatusOr<Grid> GridOfRow(const v1::WriteLabelsRequest& request, size_t row,
                               const RowGeometry& geometry, int num_classes) {
  const v1::PredictedMasks& masks = request.masks();
  const float* const given = masks.image_box().data() + kBoxNumbers * row;
  const Box seen = {given[0], given[1], given[2], given[3]};
  const PointMap to_prediction = {.xx = 1.0 * masks.width() / masks.batch_width(),
                                  .yy = 1.0 * masks.height() / masks.batch_height()};
  const Rect window = PixelsUnder(Mapped(seen, to_prediction), GridOf(masks));
  const Rect of_image = PixelsUnder(Mapped(seen, Inverse(geometry.forward)), geometry.image);
  if (window.size.pixels() == 0 || of_image.size.pixels() == 0) return Grid{{1, 1}, {}, {-1}};
  Grid grid = {window.size, Chained(Chained(geometry.forward, to_prediction), Into(window))};
  LADLE_RETURN_IF_ERROR(ReadWindow(request, row, window, num_classes, grid));
  if (grid.size.pixels() > of_image.size.pixels()) return OnImagePixels(grid, of_image);
  return grid;
}

}  // namespace

absl::Status AddMasks(const v1::WriteLabelsRequest& request, const v1::Pipeline& scoring,
                      const Dataset& dataset, LabelWriter& writer) {
  LADLE_RETURN_IF_ERROR(CheckShapes(request));
  const auto row_at = [&](size_t row, int num_classes) -> absl::StatusOr<OpaqueRow> {
    LADLE_RETURN_IF_ERROR(CheckRange("num_classes of masks", num_classes, {1, kMaxMaskClasses}));
    LADLE_RETURN_IF_ERROR(CheckExpectsClasses(scoring, num_classes));
    if (const int given = request.cut_from(); given != 0 && given != num_classes) {
      return Invalid("the probabilities are of ", given, " classes, but the version has ",
                     num_classes, "; they need an axis of classes where the images have channels");
    }
    LADLE_ASSIGN_OR_RETURN(const RowGeometry geometry,
                           RowGeometry::Of(request.geometry(static_cast<int>(row))));
    if (const absl::Status size = CheckDeclaredSize(geometry.image); !size.ok()) {
      return Invalid(size.message());
    }
    LADLE_ASSIGN_OR_RETURN(const Grid grid, GridOfRow(request, row, geometry, num_classes));
    const bool is_upright = dataset.schema.image_settings.apply_exif_orientation;
    return EncodeMaskRow({geometry.image, is_upright, grid.from_image}, grid.class_plane(),
                         grid.level_plane());
  };
  return writer.AddOpaque(v1::LABEL_KIND_MASKS, request.index(), row_at);
}

}  // namespace ladle
