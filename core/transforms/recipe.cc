#include "core/transforms/recipe.h"

namespace ladle {

void Recipe::Reset(Size input) {
  input_ = size_ = input;
  edits_.clear();
}

void Recipe::Add(const Edit& edit) {
  if (const auto* crop = std::get_if<edit::Crop>(&edit)) {
    Rect rect = crop->rect;
    // Moving a crop towards the front lets the decoder see it.
    const bool mirrored = !edits_.empty() && std::holds_alternative<edit::Mirror>(edits_.back());
    if (mirrored) {
      rect.left = size_.width - rect.right();
      edits_.pop_back();
    }
    if (auto* outer = edits_.empty() ? nullptr : std::get_if<edit::Crop>(&edits_.back())) {
      outer->rect = {outer->rect.top + rect.top, outer->rect.left + rect.left, rect.size};
    } else {
      edits_.emplace_back(edit::Crop{rect});
    }
    if (mirrored) edits_.emplace_back(edit::Mirror{});
    size_ = rect.size;
    return;
  }
  if (const auto* padded = std::get_if<edit::PadAndCrop>(&edit)) {
    if (padded->rect.Inside(size_)) return Add(edit::Crop{padded->rect});
    size_ = padded->rect.size;
  } else if (const auto* resize = std::get_if<edit::Resize>(&edit)) {
    if (resize->size == size_) return;
    size_ = resize->size;
  }
  edits_.push_back(edit);
}

Rect Recipe::InputRegion() const {
  const auto* crop = edits_.empty() ? nullptr : std::get_if<edit::Crop>(&edits_.front());
  return crop != nullptr ? crop->rect : Rect{0, 0, input_};
}

void Recipe::NarrowInputTo(Rect region) {
  input_ = region.size;
  if (auto* crop = edits_.empty() ? nullptr : std::get_if<edit::Crop>(&edits_.front())) {
    crop->rect.top -= region.top;
    crop->rect.left -= region.left;
  }
}

}  // namespace ladle
