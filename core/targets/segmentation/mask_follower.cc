#include "core/targets/segmentation/mask_follower.h"

#include <algorithm>
#include <vector>

#include "core/render/upright_map.h"

namespace ladle {
namespace {

using Moves = std::span<const Scene::Move>;

PillowAffine AsAffine(const PointMap& m) { return {m.xx, m.xy, m.x0, m.yx, m.yy, m.y0}; }

template <typename T>
void FollowUpright(Plane<const T> from, Moves moves, Rounding rounding, T fill, Plane<T> to) {
  const TracedGrid grid = TracedGrid::OfPixels(to.size, moves, from.size, rounding);
  std::vector<int> rows(to.size.height);
  std::vector<int> columns(to.size.width);
  for (int y = 0; y < to.size.height; ++y) rows[y] = PixelOf(grid.y(y, 0), from.size.height);
  for (int x = 0; x < to.size.width; ++x) columns[x] = PixelOf(grid.x(0, x), from.size.width);
  PickPixels<T>(from, rows, columns, fill, to);
}

template <typename T>
void FollowWarp(Plane<const T> from, const Scene::Move& move, T fill, Plane<T> to) {
  if (move.is_local) {
    FollowUpright(from, {}, Rounding::kCenter, fill, to);
    // A local move only shifts, so its map holds within the windows too.
    from = from.Window(move.source);
    to = to.Window(move.source);
  }
  WarpPlane<T>(from, AsAffine(move.back), fill, to);
}

// The size that `moves` start from, if they end at `result`.
Size SizeBefore(Moves moves, Size result) {
  const auto whole = std::ranges::find(moves, false, &Scene::Move::is_local);
  return whole == moves.end() ? result : whole->source.size;
}

}  // namespace

template <typename T>
void TurnPlaneUpright(Plane<const T> stored, int orientation, Plane<T> upright) {
  WarpPlane<T>(stored, AsAffine(FromUprightToStored(stored.size, orientation)), 0, upright);
}

template <typename T>
void MaskFollower::Follow(Plane<const T> mask, Moves moves, Rounding rounding, T fill,
                          Plane<T> result) {
  int stage = 0;
  do {
    const size_t upright = std::ranges::find_if_not(moves, IsUpright) - moves.begin();
    const bool is_warp = upright == 0 && !moves.empty();
    const Moves now = moves.first(is_warp ? 1 : upright);
    moves = moves.subspan(now.size());
    const Plane<T> to =
        moves.empty() ? result : PlaneIn<T>(between_[stage++ % 2], SizeBefore(moves, result.size));
    if (is_warp) {
      FollowWarp(mask, now.front(), fill, to);
    } else {
      FollowUpright(mask, now, rounding, fill, to);
    }
    mask = to;
  } while (!moves.empty());
}

template void TurnPlaneUpright(Plane<const uint8_t>, int, Plane<uint8_t>);
template void TurnPlaneUpright(Plane<const int32_t>, int, Plane<int32_t>);
template void MaskFollower::Follow(Plane<const uint8_t>, Moves, Rounding, uint8_t, Plane<uint8_t>);
template void MaskFollower::Follow(Plane<const int32_t>, Moves, Rounding, int32_t, Plane<int32_t>);

}  // namespace ladle
