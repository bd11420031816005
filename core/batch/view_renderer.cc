#include "core/batch/view_renderer.h"

#include <algorithm>
#include <optional>

#include "core/base/status.h"
#include "core/transforms/parameters.h"

namespace ladle {
namespace {

Rect Union(Rect a, Rect b) {
  const int top = std::min(a.top, b.top);
  const int left = std::min(a.left, b.left);
  return {top, left,
          Size{std::max(a.bottom(), b.bottom()) - top, std::max(a.right(), b.right()) - left}};
}

}  // namespace

absl::StatusOr<Rect> ViewRenderer::Choose(const Pipeline::Source& source, Size image,
                                          const Rng& rng) {
  const std::vector<ViewTree::Node>& tree = source.tree.nodes;
  if (nodes_.size() < tree.size()) nodes_.resize(tree.size());
  std::optional<Rect> needed;
  for (size_t n = 0; n < tree.size(); ++n) {
    Node& node = nodes_[n];
    const Node* parent = tree[n].parent == ViewTree::kNone ? nullptr : &nodes_[tree[n].parent];
    node.recipe.Reset(parent == nullptr ? image : parent->recipe.size());
    LADLE_RETURN_IF_ERROR(tree[n].chain->Choose(rng.Fork(tree[n].rng_key), node.recipe));
    const bool delivered = !tree[n].field.empty();
    if (delivered && node.recipe.size() != source.sizes[n]) {
      return Invalid(Quoted(tree[n].field), " comes out ", ToText(node.recipe.size()),
                     ", but for the dataset's first record it is ", ToText(source.sizes[n]),
                     "; add a resize or a crop of fixed size");
    }
    node.starts_at_decoder =
        parent == nullptr || (parent->starts_at_decoder && parent->recipe.edits().empty());
    if (node.starts_at_decoder && (delivered || !node.recipe.edits().empty())) {
      const Rect region = node.recipe.InputRegion();
      needed = Union(needed.value_or(region), region);
    }
  }
  for (size_t n = 0; n < tree.size(); ++n) {
    if (nodes_[n].starts_at_decoder) nodes_[n].recipe.NarrowInputTo(*needed);
  }
  return *needed;
}

void ViewRenderer::Render(const Pipeline::Source& source, ImageView region,
                          absl::FunctionRef<Destination(const ViewTree::Node&)> destination_of) {
  for (int n = 0; const ViewTree::Node& view : source.tree.nodes) {
    Node& node = nodes_[n++];
    const ImageView input = view.parent == ViewTree::kNone ? region : nodes_[view.parent].result;
    if (view.field.empty()) {
      node.result = node.canvas.Render(input, node.recipe);
      continue;
    }
    const auto [data, format] = destination_of(view);
    // Kernels read past the end of a row, so other views must not start from the batch's memory.
    if (format.type == ElementType::kUint8 && !format.channels_first && !view.has_children) {
      node.canvas.RenderInto(input, node.recipe,
                             MutableImageView::Packed(data, node.recipe.size()));
    } else {
      node.result = node.canvas.Render(input, node.recipe);
      ConvertToTensor(node.result, format, data);
    }
  }
}

}  // namespace ladle
