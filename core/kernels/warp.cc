#include "core/kernels/warp.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "core/kernels/copy.h"
#include "core/kernels/inside.h"
#include "core/kernels/interpolate.h"

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/warp.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

// Rows are warped in pieces of this many pixels, so that their coordinates fit on the stack.
constexpr int kPiecePixels = 256;

// The source pixels of one piece. Only those from `begin` to `end` are inside the source: they are
// consecutive because both coordinates are monotonic along a row, even after rounding.
struct Piece {
  alignas(kVectorBytes) std::array<uint32_t, kPiecePixels> offsets;
  int begin;
  int end;

  void Store(I32s lanes, int i) { hn::Store(hn::BitCast(kU32, lanes), kU32, &offsets[i]); }
};

// TensorFlow's REFLECT, with the same float operations. NaN gives 0.
HWY_INLINE F32s Reflect(F32s coordinate, F32s size) {
  const F32s one = hn::Set(kF32, 1);
  const F32s period = hn::Add(size, size);
  const F32s distance = hn::Abs(coordinate);
  const F32s phase = hn::Sub(distance, hn::Mul(period, hn::Trunc(hn::Div(distance, period))));
  const F32s rest = hn::Sub(period, phase);
  const F32s before = hn::IfThenElse(hn::Gt(phase, size), rest, hn::Sub(phase, one));
  const F32s after = hn::IfThenElse(hn::Ge(phase, size), hn::Sub(rest, one), phase);
  const F32s reflected = hn::IfThenElse(hn::Lt(coordinate, hn::Zero(kF32)), before, after);
  return hn::IfThenElseZero(hn::Gt(reflected, hn::Zero(kF32)),
                            hn::Min(reflected, hn::Sub(size, one)));
}

HWY_INLINE auto RoundsToInside(F32s coordinate, F32s size) {
  const F32s half = hn::Set(kF32, 0.5F);
  return hn::And(hn::Gt(coordinate, hn::Neg(half)), hn::Lt(coordinate, hn::Sub(size, half)));
}

// std::round for coordinates above -0.5. Adding a full 0.5 would round the float just below it up.
HWY_INLINE I32s NearestIndex(F32s coordinate) {
  constexpr float kJustBelowHalf = 0x1.fffffeP-2F;
  return hn::ConvertInRangeTo(kI32, hn::Add(coordinate, hn::Set(kF32, kJustBelowHalf)));
}

HWY_INLINE F32s MapCoordinate(float per_x, F32s x, float per_y, float y, float origin) {
  return hn::Add(hn::Add(hn::Mul(hn::Set(kF32, per_x), x), hn::Set(kF32, per_y * y)),
                 hn::Set(kF32, origin));
}

template <Border::Mode kMode>
void LocatePiece(Affine affine, ImageView source, int y, int left, int count, Piece& piece) {
  const F32s height = hn::Set(kF32, source.size.height);
  const F32s width = hn::Set(kF32, source.size.width);
  int begin = 0;
  int inside_count = kMode == Border::kConstant ? 0 : count;
  F32s x = hn::Iota(kF32, left);
  for (int i = 0; i < count; i += kLanes32, x = hn::Add(x, hn::Set(kF32, kLanes32))) {
    F32s row = MapCoordinate(affine.yx, x, affine.yy, y, affine.y0);
    F32s column = MapCoordinate(affine.xx, x, affine.xy, y, affine.x0);
    if constexpr (kMode == Border::kConstant) {
      const auto inside = hn::And(RoundsToInside(row, height), RoundsToInside(column, width));
      if (inside_count == 0) begin = i + hn::FindFirstTrue(kF32, inside);
      inside_count += hn::CountTrue(kF32, inside);
    } else {
      row = Reflect(row, height);
      column = Reflect(column, width);
    }
    piece.Store(OffsetsOf(source, NearestIndex(row), NearestIndex(column)), i);
  }
  piece.begin = std::clamp(begin, 0, count);
  piece.end = std::min(piece.begin + inside_count, count);
}

// Whether the pixels inside lie side by side in the source, as after a translation or a shear in x.
bool IsContiguous(const Piece& piece) {
  const uint32_t shift = piece.offsets[piece.begin] - piece.begin * kChannels;
  for (int i = piece.begin / kLanes32 * kLanes32; i < piece.end; i += kLanes32) {
    const auto index = hn::Add(hn::Iota(kU32, 0), hn::Set(kU32, i));
    const auto inside =
        hn::And(hn::Ge(index, hn::Set(kU32, piece.begin)), hn::Lt(index, hn::Set(kU32, piece.end)));
    const auto expected = hn::MulAdd(index, hn::Set(kU32, kChannels), hn::Set(kU32, shift));
    const auto astray = hn::Ne(hn::Load(kU32, &piece.offsets[i]), expected);
    if (!hn::AllFalse(kU32, hn::And(inside, astray))) return false;
  }
  return true;
}

void CopyPiece(ImageView source, const Piece& piece, uint8_t* to) {
  const auto from = [&piece, data = source.data](ptrdiff_t i) { return data + piece.offsets[i]; };
  const ptrdiff_t begin = piece.begin;
  if (IsContiguous(piece)) {
    std::memcpy(to + begin * kChannels, from(begin), (piece.end - begin) * kChannels);
  } else {
    GatherPixels(from, begin, piece.end, to);
  }
}

// `locate(y, left, count, piece)` finds each piece's pixels. Those outside the source are skipped.
template <typename Locate>
HWY_INLINE void CopyPieces(ImageView source, MutableImageView destination, Locate locate) {
  const auto [height, width] = destination.size;
  Piece piece;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; x += kPiecePixels) {
      locate(y, x, std::min(kPiecePixels, width - x), piece);
      if (piece.begin < piece.end) CopyPiece(source, piece, destination.Pixel(y, x));
    }
  }
}

void WarpRows(ImageView source, const Affine& affine, const Border& border,
              MutableImageView destination) {
  const bool constant = border.mode == Border::kConstant;
  if (constant) Fill(border.fill, destination);
  const auto locate = constant ? LocatePiece<Border::kConstant> : LocatePiece<Border::kSymmetric>;
  CopyPieces(source, destination, [&](int y, int left, int count, Piece& piece) HWY_ATTR {
    locate(affine, source, y, left, count, piece);
  });
}

// Pillow has three ways to find the nearest pixel, and each rounds differently. This is the first,
// for axes that are only scaled and shifted: the source pixels along one axis, which are those of
// the destination's from `begin` on.
struct ScaledAxis {
  int begin = 0;
  std::vector<int> inside;

  ScaledAxis(double step, double origin, int source_size, int destination_size) {
    inside.reserve(destination_size);
    double coordinate = origin + step * 0.5;
    for (int i = 0; i < destination_size; ++i, coordinate += step) {
      if (!(coordinate >= 0 && coordinate < source_size)) continue;
      if (inside.empty()) begin = i;
      inside.push_back(static_cast<int>(coordinate));
    }
  }
};

void ScaleLikePillow(ImageView source, const PillowAffine& affine, Rgb fill,
                     MutableImageView destination) {
  const ScaledAxis rows(affine.yy, affine.y0, source.size.height, destination.size.height);
  const ScaledAxis columns(affine.xx, affine.x0, source.size.width, destination.size.width);
  const Size size = {static_cast<int>(rows.inside.size()), static_cast<int>(columns.inside.size())};
  if (size != destination.size) Fill(fill, destination);
  if (size.pixels() == 0) return;
  CopyGrid(source, rows.inside, columns.inside,
           destination.Window({rows.begin, columns.begin, size}));
}

// One source coordinate in 16.16 fixed point.
class FixedCoordinate {
 public:
  FixedCoordinate(double per_x, double per_y, double origin)
      : per_x_(Fix(per_x)), per_y_(Fix(per_y)), origin_(Fix(origin + per_x * 0.5 + per_y * 0.5)) {}

  static bool Fits(double per_x, double per_y, double origin, Size size) {
    const auto fits = [&](int x, int y) {
      return std::abs(x * per_x + y * per_y + origin) < 32768;
    };
    return fits(0, 0) && fits(size.width, 0) && fits(0, size.height) &&
           fits(size.width, size.height);
  }

  // Narrows a range of x in row y to where the coordinate is from 0 up to `size`.
  void KeepInside(int y, int size, int& begin, int& end) const {
    const auto at = [&](int x) { return At(x, y) >> 16; };
    // Pillow's 32 bits turn negative from here on.
    constexpr int kLimit = 1 << 15;
    NarrowToInside(at, per_x_ < 0, std::min(size, kLimit), begin, end);
  }

  int64_t At(int x, int y) const { return origin_ + x * per_x_ + y * per_y_; }

  // The source pixels for a vector of pixels from `x` on.
  HWY_INLINE I32s Indices(int x, int y) const {
    const I32s steps = hn::Mul(hn::Iota(kI32, 0), hn::Set(kI32, per_x_));
    return hn::ShiftRight<16>(hn::Add(steps, hn::Set(kI32, At(x, y))));
  }

 private:
  static int64_t Fix(double value) { return static_cast<int64_t>(std::floor(value * 65536 + 0.5)); }

  int64_t per_x_;
  int64_t per_y_;
  int64_t origin_;
};

void WarpInFixedPoint(ImageView source, const PillowAffine& affine, MutableImageView destination) {
  const FixedCoordinate rows(affine.yx, affine.yy, affine.y0);
  const FixedCoordinate columns(affine.xx, affine.xy, affine.x0);
  CopyPieces(source, destination, [=](int y, int left, int count, Piece& piece) HWY_ATTR {
    int begin = left;
    int end = left + count;
    rows.KeepInside(y, source.size.height, begin, end);
    columns.KeepInside(y, source.size.width, begin, end);
    piece.begin = begin - left;
    piece.end = end - left;
    for (int i = piece.begin / kLanes32 * kLanes32; i < end - left; i += kLanes32) {
      piece.Store(OffsetsOf(source, rows.Indices(left + i, y), columns.Indices(left + i, y)), i);
    }
  });
}

// For coordinates too large for fixed point. The sums run from pixel to pixel, so this is scalar.
void WarpByRunningSums(ImageView source, const PillowAffine& affine, MutableImageView destination) {
  double first_column = affine.x0 + affine.xy * 0.5 + affine.xx * 0.5;
  double first_row = affine.y0 + affine.yy * 0.5 + affine.yx * 0.5;
  for (int y = 0; y < destination.size.height;
       ++y, first_column += affine.xy, first_row += affine.yy) {
    double column = first_column;
    double row = first_row;
    for (int x = 0; x < destination.size.width; ++x, column += affine.xx, row += affine.yx) {
      if (row >= 0 && row < source.size.height && column >= 0 && column < source.size.width) {
        std::memcpy(destination.Pixel(y, x), source.Pixel(row, column), kChannels);
      }
    }
  }
}

void WarpRowsLikePillow(ImageView source, const PillowAffine& affine, Filter filter, Rgb fill,
                        MutableImageView destination) {
  if (filter == Filter::kNearest && affine.xy == 0 && affine.yx == 0) {
    ScaleLikePillow(source, affine, fill, destination);
    return;
  }
  Fill(fill, destination);
  if (filter != Filter::kNearest) {
    Interpolate(source, affine, filter, destination);
  } else if (FixedCoordinate::Fits(affine.xx, affine.xy, affine.x0, destination.size) &&
             FixedCoordinate::Fits(affine.yx, affine.yy, affine.y0, destination.size)) {
    WarpInFixedPoint(source, affine, destination);
  } else {
    WarpByRunningSums(source, affine, destination);
  }
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(WarpRows);
HWY_EXPORT(WarpRowsLikePillow);

namespace {

// Whether the map only shifts, and so far from half a pixel that no rounding error can matter.
template <typename Matrix>
bool IsPlainShift(const Matrix& affine) {
  const auto is_clear = [](double shift) {
    return std::abs(shift) < (1 << 16) && std::abs(shift - std::round(shift)) < 0.49;
  };
  return affine.xx == 1 && affine.xy == 0 && affine.yx == 0 && affine.yy == 1 &&
         is_clear(affine.x0) && is_clear(affine.y0);
}

}  // namespace

void WarpNearest(ImageView source, const Affine& affine, const Border& border,
                 MutableImageView destination) {
  if (IsPlainShift(affine)) {
    CopyWithBorder(source, std::lround(affine.y0), std::lround(affine.x0), border, destination);
  } else {
    HWY_DYNAMIC_DISPATCH(WarpRows)(source, affine, border, destination);
  }
}

void WarpLikePillow(ImageView source, const PillowAffine& affine, Filter filter, Rgb fill,
                    MutableImageView destination) {
  if (filter == Filter::kNearest && IsPlainShift(affine)) {
    CopyWithBorder(source, std::lround(affine.y0), std::lround(affine.x0), {.fill = fill},
                   destination);
  } else {
    HWY_DYNAMIC_DISPATCH(WarpRowsLikePillow)(source, affine, filter, fill, destination);
  }
}

}  // namespace ladle
#endif
