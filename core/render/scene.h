// Where an image's objects are, kept up to date as edits are chosen.

#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/render/edits.h"
#include "core/render/point_map.h"

namespace ladle {

class Scene {
 public:
  struct Object {
    // Its place among the record's objects.
    int number;
    Box box;
  };

  // One edit that moved pixels.
  struct Move {
    // From a point of its result to where that came from.
    PointMap back;
    // What it drew from; points outside show no object.
    Rect source;
    // If set, everything outside `source` stayed as it was.
    bool is_local = false;
    // Libraries differ in which pixel they take for the nearest in a resize.
    bool is_resize = false;
  };

  // Along one axis of the image, mirrored as the result is: result = image * scale - offset.
  // Shears, turns and shifts are left out.
  struct Zoom {
    double scale = 1;
    double offset = 0;
  };

  // Starts again without objects, keeping the memory.
  void Reset(Size image);
  // Says that no boxes will be added, so that a mirrored border is no fault.
  void ForgoBoxes() { has_boxes_ = false; }
  // Call before any edit. Keeps the part inside the image, if there is one.
  void Add(int number, Box box);

  // Moves the objects with the pixels, cuts them at the edges, and drops those that leave.
  void Follow(const Edit& edit);
  // Drops the objects whose boxes meet a condition.
  void DropIf(absl::FunctionRef<bool(const Box&)> unwanted) {
    std::erase_if(objects_, [&](const Object& object) { return unwanted(object.box); });
  }
  // Fails once there has been an edit that objects cannot follow.
  const absl::Status& status() const { return status_; }

  Size image() const { return image_; }
  Size size() const { return size_; }
  const std::vector<Object>& objects() const { return objects_; }
  const std::vector<Move>& moves() const { return moves_; }
  // From the image to the result.
  const PointMap& forward() const { return forward_; }
  Zoom zoom_y() const { return zoom_y_; }
  Zoom zoom_x() const { return zoom_x_; }

  // The size, less any padding that only aligns it.
  Size frame() const { return frame_; }
  void set_frame(Size frame) { frame_ = frame; }

 private:
  void NoteBorder(const Border& border);
  void Window(Rect rect);
  void Stretch(Size size);
  void Warp(const PointMap& back);
  void Slide(const edit::Slide& slide);
  void Apply(const PointMap& forward, Size size);

  Size image_;
  Size size_;
  Size frame_;
  std::vector<Object> objects_;
  std::vector<Move> moves_;
  PointMap forward_;
  Zoom zoom_y_;
  Zoom zoom_x_;
  bool has_boxes_ = true;
  absl::Status status_;
};

}  // namespace ladle
