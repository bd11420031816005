#include "core/render/recipe.h"

#include "absl/strings/str_cat.h"

namespace ladle {

void Trace::EndStep(std::string_view name, std::string arguments) {
  open.name = name;
  open.arguments = std::move(arguments);
  if (open.arguments.empty()) {
    const auto tell = [this](const std::string& text) {
      if (!text.empty()) absl::StrAppend(&open.arguments, open.arguments.empty() ? "" : "; ", text);
    };
    for (const Edit& edit : open.edits) tell(ToText(edit));
    for (const Erasure& erasure : open.erasures) tell("erase " + ToText(erasure.rect));
  }
  steps.push_back(std::move(open));
  open = Step();
  open.place = steps.back().place;
}

void Recipe::Reset(Size input, int copy, Trace* trace, Scene* scene) {
  input_ = size_ = largest_ = input;
  copy_ = copy;
  trace_ = trace;
  scene_ = scene;
  edits_.clear();
  erasures_.clear();
}

void Recipe::Add(const Edit& edit) {
  if (trace_ != nullptr) trace_->open.edits.push_back(edit);
  if (scene_ != nullptr) scene_->Follow(edit);
  if (const auto* crop = std::get_if<edit::Crop>(&edit)) return AddCrop(crop->rect);
  if (const auto* padded = std::get_if<edit::PadAndCrop>(&edit)) {
    if (padded->rect.Inside(size_)) return AddCrop(padded->rect);
    size_ = padded->rect.size;
  } else if (const auto* resize = std::get_if<edit::Resize>(&edit)) {
    if (resize->size == size_) return;
    size_ = resize->size;
  } else if (const auto* draw = std::get_if<edit::Draw>(&edit)) {
    size_ = draw->size;
  }
  if (size_.pixels() > largest_.pixels()) largest_ = size_;
  edits_.push_back(edit);
}

void Recipe::Add(const Erasure& erasure) {
  if (trace_ != nullptr) trace_->open.erasures.push_back(erasure);
  erasures_.push_back(erasure);
}

// Moving a crop towards the front lets the decoder see it.
void Recipe::AddCrop(Rect rect) {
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
