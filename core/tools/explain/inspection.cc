#include "core/tools/explain/inspection.h"

#include <cmath>

#include "core/base/choices.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/render/tensor_writer.h"

namespace ladle {

absl::StatusOr<const RowInspection::View*> RowInspection::Find(const std::string& view) const {
  if (views_.empty()) {
    return Invalid(explanation_.error().empty() ? "the row is padding" : explanation_.error());
  }
  const auto found = views_.find(view.empty() ? explanation_.views(0).name() : view);
  if (found == views_.end()) return Invalid(UnknownName("view of this row", view, KeysOf(views_)));
  return &found->second;
}

MutableImageView RowInspection::Denormalized(const View& view, const std::vector<float>& tensor) {
  const TensorShape shape = {view.size, ChannelCount(format_.channels), format_.channels_first};
  const auto& [scale, offset] = view.normalization->scale_offset;
  const std::vector<float>& addends = view.normalization->addends;
  const MutableImageView picture = picture_.Reset(view.size);
  for (int y = 0; y < view.size.height; ++y) {
    for (int x = 0; x < view.size.width; ++x) {
      for (int shown = 0; shown < kChannels; ++shown) {
        const int c = (format_.channels == ChannelOrder::kBgr ? 2 - shown : shown) % shape.channels;
        const size_t i = shape.IndexOf(y, x, c);
        const float value = (tensor[i] - (addends.empty() ? 0 : addends[i]) - offset[c]) / scale[c];
        picture.Pixel(y, x)[shown] = std::lround(std::fmin(std::fmax(value, 0), 255));
      }
    }
  }
  return picture;
}

absl::StatusOr<ImageView> RowInspection::FinalPicture(const std::string& name) {
  LADLE_ASSIGN_OR_RETURN(const View* view, Find(name));
  if (view->tensor.empty()) return PictureAfter(name, std::ssize(view->steps));
  const MutableImageView picture = Denormalized(*view, view->tensor);
  if (view->mask) DrawMask(*view->mask, picture);
  return ImageView(picture);
}

absl::StatusOr<ImageView> RowInspection::PictureAfter(const std::string& name, int op) {
  LADLE_ASSIGN_OR_RETURN(const View* view, Find(name));
  LADLE_RETURN_IF_ERROR(CheckRange("after_op", op, {0, static_cast<double>(view->steps.size())}));
  Recipe recipe;
  recipe.Reset(decoded_.size);
  for (const Trace::Step& step : std::span(view->steps).first(op)) {
    for (const Edit& edit : step.edits) recipe.Add(edit);
    for (const Erasure& erasure : step.erasures) recipe.Add(erasure);
  }
  LADLE_RETURN_IF_ERROR(CheckDrawable(recipe.size()));
  const ImageView pixels = canvas_.Render(decoded_, recipe);
  if (recipe.erasures().empty()) return pixels;

  TensorFormat floats = format_;
  floats.type = ElementType::kFloat32;
  floats.scale_offset = view->normalization->scale_offset;
  std::vector<float> tensor(pixels.size.pixels() * ChannelCount(format_.channels));
  TensorWriter().Write(pixels, floats, view->normalization->addends, recipe.erasures(),
                       tensor.data());
  return ImageView(Denormalized(*view, tensor));
}

}  // namespace ladle
