#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/pipeline/pipeline.h"
#include "core/render/canvas.h"
#include "core/render/tensor_writer.h"

namespace ladle {

// Where one view of one row goes.
struct Destination {
  uint8_t* data;
  TensorFormat format;
};

// Makes all the views of all of one sample's rows from a single decode. Keeps its memory from one
// sample to the next. Not thread-safe.
class ViewRenderer {
 public:
  // What was chosen for one node of one row.
  struct Choice {
    Recipe recipe;
    Scene scene;
    // Starts with the steps of the node's parent.
    Trace trace;
    // Whether no edit stands between the decoder and this node.
    bool starts_at_decoder = false;
  };

  // Makes every random choice for `copies` rows, and returns the part of the image to decode. Any
  // `scene` is of the stored image. Only with `traced` is each choice's trace kept.
  absl::StatusOr<Rect> Choose(const Pipeline::Source& source, Size image, const Rng& rng,
                              int copies, const Scene* scene, bool traced);
  const Choice& ChoiceOf(const Pipeline::Source& source, int copy, int node) const {
    return choices_[copy * source.tree.nodes.size() + node];
  }

  // The most memory that Render() takes for the choices that were made last.
  size_t BytesToRender(const Pipeline::Source& source, int copies) const;

  // `region` holds the part that Choose() asked for.
  void Render(const Pipeline::Source& source, ImageView region, int copy,
              absl::FunctionRef<Destination(const ViewTree::Node&, Size)> destination_of);

 private:
  struct Node {
    Canvas canvas;
    ImageView result;
  };

  // One for each node of each copy.
  std::vector<Choice> choices_;
  std::vector<Node> nodes_;
  TensorWriter writer_;
};

}  // namespace ladle
