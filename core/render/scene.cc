#include "core/render/scene.h"

#include <algorithm>
#include <cmath>
#include <concepts>

#include "absl/functional/overload.h"
#include "core/base/status.h"

namespace ladle {
namespace {

template <typename T, typename... Types>
concept OneOf = (std::same_as<T, Types> || ...);

// The edits that leave boxes as they are. A new edit does not compile until it is named here or
// gets a case in Follow().
template <typename E>
concept ChangesOnlyValues =
    OneOf<E, edit::Paint, edit::MapValues, edit::Shift, edit::GainAndLift, edit::AutoContrast,
          edit::Equalize, edit::Contrast, edit::Color, edit::Sharpness, edit::Hsv, edit::PillowHue,
          edit::GaussianBlur, edit::BoxBlur>;

Box Clipped(const Box& box, Size image) {
  return {std::max(box.ymin, 0.0), std::max(box.xmin, 0.0),
          std::min<double>(box.ymax, image.height), std::min<double>(box.xmax, image.width)};
}

// What is left of a box that ends on a crop's edge is rounding error, and no object.
bool IsGone(const Box& box) {
  constexpr double kLeastSide = 0.01;
  return !(box.ymax - box.ymin >= kLeastSide && box.xmax - box.xmin >= kLeastSide);
}

// TensorFlow's matrices map pixels' indices, which are their centres less a half.
PointMap FromIndices(const Affine& a) {
  return {a.xx, a.xy, a.x0 + 0.5 - 0.5 * a.xx - 0.5 * a.xy,
          a.yx, a.yy, a.y0 + 0.5 - 0.5 * a.yx - 0.5 * a.yy};
}

// Taking the nearest pixel makes any shift a whole one.
PointMap Snapped(PointMap back) {
  if (back.xx == 1 && back.xy == 0) back.x0 = std::floor(back.x0 + 0.5);
  if (back.yy == 1 && back.yx == 0) back.y0 = std::floor(back.y0 + 0.5);
  return back;
}

}  // namespace

void Scene::Reset(Size image) {
  image_ = size_ = frame_ = image;
  objects_.clear();
  moves_.clear();
  forward_ = {};
  zoom_y_ = zoom_x_ = {};
  has_boxes_ = true;
  status_ = absl::OkStatus();
}

void Scene::Add(int number, Box box) {
  box = Clipped(box, size_);
  if (!IsGone(box)) objects_.push_back({number, box});
}

void Scene::Follow(const Edit& edit) {
  // Rounded, so that an image that was not cropped keeps an offset of exactly 0.
  const auto flip = [](Zoom& zoom, int image_extent, int extent) {
    zoom.offset = std::round(image_extent * zoom.scale * 1e6) / 1e6 - zoom.offset - extent;
  };
  std::visit(absl::Overload{[&](const edit::Crop& e) { Window(e.rect); },
                            [&](const edit::PadAndCrop& e) {
                              if (!e.rect.Inside(size_)) NoteBorder(e.border);
                              Window(e.rect);
                            },
                            [&](const edit::Resize& e) { Stretch(e.size); },
                            [&](const edit::Mirror&) {
                              flip(zoom_x_, image_.width, size_.width);
                              Apply({.xx = -1, .x0 = static_cast<double>(size_.width)}, size_);
                            },
                            [&](const edit::UpsideDown&) {
                              flip(zoom_y_, image_.height, size_.height);
                              Apply({.yy = -1, .y0 = static_cast<double>(size_.height)}, size_);
                            },
                            [&](const edit::Warp& e) {
                              NoteBorder(e.border);
                              Warp(Snapped(FromIndices(e.affine)));
                            },
                            [&](const edit::PillowWarp& e) {
                              const PillowAffine& a = e.affine;
                              const PointMap back = {a.xx, a.xy, a.x0, a.yx, a.yy, a.y0};
                              Warp(e.filter == Filter::kNearest ? Snapped(back) : back);
                            },
                            [&](const edit::Slide& e) { Slide(e); },
                            [&](const edit::Draw& e) {
                              if (e.size == size_) return;
                              status_.Update(
                                  Invalid("objects cannot follow a Draw that changes the size"));
                            },
                            [](const ChangesOnlyValues auto&) {}},
             edit);
}

void Scene::NoteBorder(const Border& border) {
  if (!has_boxes_ || border.mode == Border::kConstant || border.mode == Border::kEdge) return;
  status_.Update(Invalid("a mirrored border shows objects a second time, without their boxes"));
}

void Scene::Window(Rect rect) {
  zoom_y_.offset += rect.top;
  zoom_x_.offset += rect.left;
  Apply({.x0 = static_cast<double>(-rect.left), .y0 = static_cast<double>(-rect.top)}, rect.size);
}

void Scene::Stretch(Size size) {
  const double y = static_cast<double>(size.height) / size_.height;
  const double x = static_cast<double>(size.width) / size_.width;
  zoom_y_ = {zoom_y_.scale * y, zoom_y_.offset * y};
  zoom_x_ = {zoom_x_.scale * x, zoom_x_.offset * x};
  Apply({.xx = x, .yy = y}, size);
  moves_.back().is_resize = true;
}

void Scene::Warp(const PointMap& back) {
  if (std::isnormal(Determinant(back))) return Apply(Inverse(back), size_);
  status_.Update(Invalid("objects cannot follow a warp that has no inverse"));
}

// The boxes stay, as in Model Garden, unless nothing at all is left in them.
void Scene::Slide(const edit::Slide& slide) {
  const Rect rect = slide.rect;
  moves_.push_back({{.y0 = static_cast<double>(slide.up)}, rect, /*is_local=*/true});
  if (std::abs(slide.up) < rect.size.height) return;
  std::erase_if(objects_, [rect](const Object& object) {
    const Box& box = object.box;
    return box.ymin >= rect.top && box.ymax <= rect.bottom() && box.xmin >= rect.left &&
           box.xmax <= rect.right();
  });
}

void Scene::Apply(const PointMap& forward, Size size) {
  moves_.push_back({Inverse(forward), {0, 0, size_}});
  forward_ = Chained(forward_, forward);
  if (size != size_) size_ = frame_ = size;
  for (Object& object : objects_) object.box = Clipped(Mapped(object.box, forward), size);
  std::erase_if(objects_, [](const Object& object) { return IsGone(object.box); });
}

}  // namespace ladle
