#include "core/batch/view_renderer.h"

#include <algorithm>
#include <optional>

#include "core/base/status.h"

namespace ladle {
namespace {

Rect Union(Rect a, Rect b) {
  const int top = std::min(a.top, b.top);
  const int left = std::min(a.left, b.left);
  return {top, left,
          Size{std::max(a.bottom(), b.bottom()) - top, std::max(a.right(), b.right()) - left}};
}

absl::Status CheckSize(const Pipeline::Source& source, size_t node, Size size) {
  const Size room = source.sizes[node];
  if (source.sizes_are_limits ? Rect{0, 0, size}.Inside(room) : size == room) return {};
  const std::string found =
      absl::StrCat(Quoted(source.tree.nodes[node].field), " comes out ", ToText(size));
  if (source.sizes_are_limits) {
    return Invalid(found, ", but pad_batch has room for ", ToText(room), "; raise its max_size");
  }
  return Invalid(found, ", but for the dataset's first record it is ", ToText(room),
                 "; add a resize or a crop of fixed size, or set pad_batch");
}

}  // namespace

absl::StatusOr<Rect> ViewRenderer::Choose(const Pipeline::Source& source, Size image,
                                          const Rng& rng, int copies, const Scene* scene,
                                          bool traced) {
  const std::vector<ViewTree::Node>& tree = source.tree.nodes;
  const size_t count = copies * tree.size();
  if (nodes_.size() < tree.size()) nodes_.resize(tree.size());
  if (choices_.size() < count) choices_.resize(count);
  std::optional<Rect> needed;
  for (size_t i = 0; i < count; ++i) {
    const size_t n = i % tree.size();
    const ViewTree::Node& view = tree[n];
    auto& [recipe, own_scene, trace, starts_at_decoder] = choices_[i];
    const Choice* parent =
        view.parent == ViewTree::kNone ? nullptr : &choices_[i - n + view.parent];
    if (scene != nullptr) own_scene = parent == nullptr ? *scene : parent->scene;
    if (traced) trace = {};
    // A view starts from its parent's pixels, before the parent's closing ops.
    if (traced && parent != nullptr) {
      std::ranges::copy_if(parent->trace.steps, std::back_inserter(trace.steps),
                           std::not_fn(&Trace::Step::is_closing));
    }
    recipe.Reset(parent == nullptr ? image : parent->recipe.size(), i / tree.size(),
                 traced ? &trace : nullptr, scene != nullptr ? &own_scene : nullptr);
    LADLE_RETURN_IF_ERROR(view.Choose(rng, recipe));
    const bool delivered = !view.field.empty();
    if (delivered) LADLE_RETURN_IF_ERROR(CheckSize(source, n, recipe.size()));
    starts_at_decoder =
        parent == nullptr || (parent->starts_at_decoder && parent->recipe.edits().empty());
    if (starts_at_decoder && (delivered || !recipe.edits().empty())) {
      const Rect region = recipe.InputRegion();
      needed = Union(needed.value_or(region), region);
    }
  }
  for (size_t i = 0; i < count; ++i) {
    if (choices_[i].starts_at_decoder) choices_[i].recipe.NarrowInputTo(*needed);
  }
  return *needed;
}

size_t ViewRenderer::BytesToRender(const Pipeline::Source& source, int copies) const {
  const std::vector<ViewTree::Node>& tree = source.tree.nodes;
  size_t canvases = 0;
  size_t floats = 0;
  for (size_t n = 0; n < tree.size(); ++n) {
    // The copies take turns on the node's canvas.
    size_t canvas = 0;
    for (int copy = 0; copy < copies; ++copy) {
      const Recipe& recipe = choices_[copy * tree.size() + n].recipe;
      canvas = std::max(canvas, Canvas::BytesFor(recipe));
      if (tree[n].field.empty()) continue;
      if (!recipe.erasures().empty() || !tree[n].chain->normalization().addends.empty()) {
        floats = std::max<size_t>(floats, recipe.size().pixels() * kChannels);
      }
    }
    canvases += canvas;
  }
  return canvases + floats * sizeof(float);
}

void ViewRenderer::Render(
    const Pipeline::Source& source, ImageView region, int copy,
    absl::FunctionRef<Destination(const ViewTree::Node&, Size)> destination_of) {
  for (int n = 0; const ViewTree::Node& view : source.tree.nodes) {
    const Recipe& recipe = choices_[copy * source.tree.nodes.size() + n].recipe;
    Node& node = nodes_[n++];
    const ImageView input = view.parent == ViewTree::kNone ? region : nodes_[view.parent].result;
    if (view.field.empty()) {
      node.result = node.canvas.Render(input, recipe);
      continue;
    }
    const auto [data, format] = destination_of(view, recipe.size());
    const bool as_rendered = format.type == ElementType::kUint8 && !format.channels_first &&
                             format.channels == ChannelOrder::kRgb;
    // Kernels read past the end of a row, so other views must not start from the batch's memory.
    if (as_rendered && !view.has_children) {
      node.canvas.RenderInto(input, recipe, MutableImageView::Packed(data, recipe.size()));
    } else {
      node.result = node.canvas.Render(input, recipe);
      writer_.Write(node.result, format, view.chain->normalization().addends, recipe.erasures(),
                    data);
    }
  }
}

}  // namespace ladle
