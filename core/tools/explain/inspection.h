#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ops/tensor_ops.h"
#include "core/pipeline/view_tree.h"
#include "core/render/canvas.h"
#include "core/tools/explain/overlay.h"
#include "ladle/v1/explain.pb.h"

namespace ladle {

// One row's explanation, and its pictures on demand. Not thread-safe.
class RowInspection {
 public:
  const v1::RowExplanation& explanation() const { return explanation_; }

  // An empty `view` means the first. Each picture is valid until the next call. The final one has
  // the mask of `segmentation` drawn on it.
  absl::StatusOr<ImageView> FinalPicture(const std::string& view);
  // After the op with this number; 0 gives the decoded image.
  absl::StatusOr<ImageView> PictureAfter(const std::string& view, int op);
  // Those of a view that the explanation lists.
  const std::vector<ShownObject>& objects(const std::string& view) const {
    return views_.at(view).objects;
  }

 private:
  friend class StepInspector;

  struct View {
    const ViewTree::Node* node;
    Size size;
    const Normalization* normalization;
    std::vector<Trace::Step> steps;
    // The row of the final tensor; empty if that is not an image any more.
    std::vector<float> tensor;
    // From the stored image to the view, if a target follows the ops.
    PointMap forward = {};
    std::vector<ShownObject> objects = {};
    std::optional<ShownMask> mask = {};
  };

  absl::StatusOr<const View*> Find(const std::string& view) const;
  MutableImageView Denormalized(const View& view, const std::vector<float>& tensor);

  v1::RowExplanation explanation_;
  TensorFormat format_;
  std::map<std::string, View> views_;
  // Of each of the record's objects.
  std::vector<std::string> class_names_;
  ImageBuffer decoded_buffer_;
  ImageView decoded_;
  Canvas canvas_;
  ImageBuffer picture_;
};

}  // namespace ladle
