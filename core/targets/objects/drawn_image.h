#pragma once

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/dataset.h"
#include "core/render/scene.h"

namespace ladle {

// The image that a record's objects were drawn on. It is the one that the ops get, unless an EXIF
// orientation was applied to only one of the two.
struct DrawnImage {
  // `served` is the size of the image that the ops get. Fails if nothing tells which way up the
  // objects were drawn, or if an annotation file states the size of another image.
  static absl::StatusOr<DrawnImage> Of(const Dataset& dataset, const Record& record, Size served);
  // For labels that are known to be on the upright photo, or known to be on its stored pixels.
  static absl::StatusOr<DrawnImage> Facing(const Dataset& dataset, const Record& record,
                                           Size served, bool is_upright);
  // For the labels of a teacher that was served an image of size `scored`, by a dataset that did or
  // did not apply EXIF orientations. Fails if that cannot have been this image.
  static absl::StatusOr<DrawnImage> Scored(const Dataset& dataset, const Record& record,
                                           Size served, Size scored, bool was_upright);

  // The moves that lead from this image to a view, given those from the served one.
  std::vector<Scene::Move> MovesBefore(std::span<const Scene::Move> moves) const;

  Size size;
  // From this image to the served one, if they differ.
  std::optional<PointMap> turn = {};
};

// Whether the dataset's objects were drawn on photos turned upright. Empty if only each record can
// tell.
std::optional<bool> IsDrawnUpright(const Dataset& dataset);

}  // namespace ladle
