#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/kernels/convert.h"
#include "core/pipeline/pipeline.h"
#include "core/transforms/canvas.h"

namespace ladle {

// Where one view of one row goes.
struct Destination {
  uint8_t* data;
  TensorFormat format;
};

// Makes all the views of one sample from a single decode. Keeps its memory from one sample to the
// next. Not thread-safe.
class ViewRenderer {
 public:
  // Makes every random choice, and returns the part of the image that must be decoded.
  absl::StatusOr<Rect> Choose(const Pipeline::Source& source, Size image, const Rng& rng);

  // `region` holds the part that Choose() asked for.
  void Render(const Pipeline::Source& source, ImageView region,
              absl::FunctionRef<Destination(const ViewTree::Node&)> destination_of);

 private:
  struct Node {
    Recipe recipe;
    Canvas canvas;
    // Whether no edit stands between the decoder and this node.
    bool starts_at_decoder = false;
    ImageView result;
  };

  std::vector<Node> nodes_;
};

}  // namespace ladle
