#include "core/render/traced_grid.h"

#include <limits>
#include <ranges>

#include "core/kernels/resize_weights.h"

namespace ladle {
namespace {

constexpr double kNowhere = std::numeric_limits<double>::quiet_NaN();

// A box's outermost points lie on an edge, give or take rounding.
double Within(double value, int low, int high) {
  constexpr double kSlack = 1e-6;
  return value >= low - kSlack && value <= high + kSlack ? value : kNowhere;
}

// These two take the centres of pixels along one axis to the centres of those that they show.
void UndoRounded(double scale, double shift, int low, int high, std::span<double> centres) {
  // A centre that lands on the line between two pixels takes the later, despite rounding error.
  constexpr double kSlack = 1e-9;
  for (double& at : centres) {
    const double pixel = std::floor(scale * at + shift + kSlack);
    at = pixel >= low && pixel < high ? pixel + 0.5 : kNowhere;
  }
}

// Each library's own arithmetic decides some of the pixels.
void UndoResize(double scale, int source, Rounding rounding, std::span<double> centres) {
  const int whole = static_cast<int>(std::lround(source / scale));
  const float step = static_cast<float>(source) / whole;
  std::vector<int> pillows;
  if (rounding == Rounding::kCenter) {
    pillows = NearestPixels({source, whole, 0, whole}, /*like_pillow=*/true);
  }
  for (double& at : centres) {
    if (std::isnan(at)) continue;
    const int pixel = std::min(static_cast<int>(at), whole - 1);
    const int corner = std::min(static_cast<int>(pixel * step), source - 1);
    at = (pillows.empty() ? corner : pillows[pixel]) + 0.5;
  }
}

// For an upright move the two lists are independent, and may differ in length.
void Undo(const Scene::Move& move, Rounding rounding, std::span<double> ys, std::span<double> xs) {
  const auto& [m, source, is_local, is_resize] = move;
  if (is_resize && rounding != Rounding::kAtTheEnd) {
    UndoResize(m.yy, source.size.height, rounding, ys);
    UndoResize(m.xx, source.size.width, rounding, xs);
    return;
  }
  if (IsUpright(move) && rounding != Rounding::kAtTheEnd) {
    UndoRounded(m.yy, m.y0, source.top, source.bottom(), ys);
    UndoRounded(m.xx, m.x0, source.left, source.right(), xs);
    return;
  }
  if (IsUpright(move)) {
    for (double& y : ys) y = Within(m.yy * y + m.y0, source.top, source.bottom());
    for (double& x : xs) x = Within(m.xx * x + m.x0, source.left, source.right());
    return;
  }
  for (size_t i = 0; i < xs.size(); ++i) {
    const double x = xs[i];
    const double y = ys[i];
    const bool inside =
        y >= source.top && y <= source.bottom() && x >= source.left && x <= source.right();
    if (is_local && !inside) continue;
    xs[i] = Within(m.xx * x + m.xy * y + m.x0, source.left, source.right());
    ys[i] = Within(m.yx * x + m.yy * y + m.y0, source.top, source.bottom());
  }
}

std::vector<double> Spaced(double first, double step, int count) {
  std::vector<double> values(count);
  for (int i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

}  // namespace

TracedGrid::TracedGrid(std::span<const double> ys, std::span<const double> xs,
                       std::span<const Scene::Move> moves, Size image, Rounding rounding)
    : size_{static_cast<int>(ys.size()), static_cast<int>(xs.size())},
      is_upright_(std::ranges::all_of(moves, IsUpright)) {
  std::vector<double> traced_ys(ys.begin(), ys.end());
  std::vector<double> traced_xs;
  for (int row = 0; row < (is_upright_ ? 1 : size_.height); ++row) {
    if (!is_upright_) traced_ys.assign(xs.size(), ys[row]);
    traced_xs.assign(xs.begin(), xs.end());
    for (const Scene::Move& move : std::views::reverse(moves))
      Undo(move, rounding, traced_ys, traced_xs);
    // A box that no move has cut may reach outside the image.
    Undo({{}, {0, 0, image}}, Rounding::kAtTheEnd, traced_ys, traced_xs);
    ys_.insert(ys_.end(), traced_ys.begin(), traced_ys.end());
    xs_.insert(xs_.end(), traced_xs.begin(), traced_xs.end());
  }
}

TracedGrid TracedGrid::OfPixels(Size result, std::span<const Scene::Move> moves, Size image,
                                Rounding rounding) {
  return {Spaced(0.5, 1, result.height), Spaced(0.5, 1, result.width), moves, image, rounding};
}

TracedGrid TracedGrid::OfBox(const Box& box, int side, std::span<const Scene::Move> moves,
                             Size image) {
  return {Spaced(box.ymin, (box.ymax - box.ymin) / (side - 1), side),
          Spaced(box.xmin, (box.xmax - box.xmin) / (side - 1), side), moves, image,
          Rounding::kAtTheEnd};
}

}  // namespace ladle
