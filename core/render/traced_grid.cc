#include "core/render/traced_grid.h"

#include <limits>
#include <ranges>

namespace ladle {
namespace {

constexpr double kNowhere = std::numeric_limits<double>::quiet_NaN();

// A box's outermost points lie on an edge, give or take rounding.
double Within(double value, int low, int high) {
  constexpr double kSlack = 1e-6;
  return value >= low - kSlack && value <= high + kSlack ? value : kNowhere;
}

// For an upright move the two lists are independent, and may differ in length.
void Undo(const Scene::Move& move, std::span<double> ys, std::span<double> xs) {
  const auto& [m, source, is_local, is_resize] = move;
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
                       std::span<const Scene::Move> moves, Size image)
    : size_{static_cast<int>(ys.size()), static_cast<int>(xs.size())},
      is_upright_(std::ranges::all_of(moves, IsUpright)) {
  std::vector<double> traced_ys(ys.begin(), ys.end());
  std::vector<double> traced_xs;
  for (int row = 0; row < (is_upright_ ? 1 : size_.height); ++row) {
    if (!is_upright_) traced_ys.assign(xs.size(), ys[row]);
    traced_xs.assign(xs.begin(), xs.end());
    for (const Scene::Move& move : std::views::reverse(moves)) Undo(move, traced_ys, traced_xs);
    // A box that no move has cut may reach outside the image.
    Undo({{}, {0, 0, image}}, traced_ys, traced_xs);
    ys_.insert(ys_.end(), traced_ys.begin(), traced_ys.end());
    xs_.insert(xs_.end(), traced_xs.begin(), traced_xs.end());
  }
}

TracedGrid TracedGrid::OfPixels(Size result, std::span<const Scene::Move> moves, Size image) {
  return {Spaced(0.5, 1, result.height), Spaced(0.5, 1, result.width), moves, image};
}

TracedGrid TracedGrid::OfBox(const Box& box, int side, std::span<const Scene::Move> moves,
                             Size image) {
  return {Spaced(box.ymin, (box.ymax - box.ymin) / (side - 1), side),
          Spaced(box.xmin, (box.xmax - box.xmin) / (side - 1), side), moves, image};
}

}  // namespace ladle
