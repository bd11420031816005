#include "core/kernels/warp.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "core/kernels/copy.h"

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
  alignas(kVectorBytes) std::array<int32_t, kPiecePixels> rows;
  alignas(kVectorBytes) std::array<int32_t, kPiecePixels> columns;
  int begin;
  int end;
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
void LocatePiece(Affine affine, Size size, int y, int left, int count, Piece& piece) {
  const F32s height = hn::Set(kF32, size.height);
  const F32s width = hn::Set(kF32, size.width);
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
    hn::Store(NearestIndex(row), kI32, &piece.rows[i]);
    hn::Store(NearestIndex(column), kI32, &piece.columns[i]);
  }
  piece.begin = std::clamp(begin, 0, count);
  piece.end = std::min(piece.begin + inside_count, count);
}

// Whether the pixels inside lie side by side in the source, as after a translation or a shear in x.
bool IsContiguous(const Piece& piece) {
  const int row = piece.rows[piece.begin];
  const int shift = piece.columns[piece.begin] - piece.begin;
  for (int i = piece.begin / kLanes32 * kLanes32; i < piece.end; i += kLanes32) {
    const I32s index = hn::Add(hn::Iota(kI32, 0), hn::Set(kI32, i));
    const auto inside =
        hn::And(hn::Ge(index, hn::Set(kI32, piece.begin)), hn::Lt(index, hn::Set(kI32, piece.end)));
    const auto astray =
        hn::Or(hn::Ne(hn::Load(kI32, &piece.rows[i]), hn::Set(kI32, row)),
               hn::Ne(hn::Load(kI32, &piece.columns[i]), hn::Add(index, hn::Set(kI32, shift))));
    if (!hn::AllFalse(kI32, hn::And(inside, astray))) return false;
  }
  return true;
}

void CopyPiece(ImageView source, const Piece& piece, uint8_t* to) {
  const auto from = [&](ptrdiff_t i) {
    return source.Row(piece.rows[i]) + ptrdiff_t{piece.columns[i]} * kChannels;
  };
  const ptrdiff_t begin = piece.begin;
  const ptrdiff_t last = piece.end - 1;
  if (IsContiguous(piece)) {
    std::memcpy(to + begin * kChannels, from(begin), (piece.end - begin) * kChannels);
    return;
  }
  // Four bytes are one move, and the next pixel overwrites the spare one.
  HWY_UNROLL(4)
  for (ptrdiff_t i = begin; i < last; ++i) std::memcpy(to + i * kChannels, from(i), 4);
  std::memcpy(to + last * kChannels, from(last), kChannels);
}

void WarpRows(ImageView source, const Affine& affine, const Border& border,
              MutableImageView destination) {
  const bool constant = border.mode == Border::kConstant;
  if (constant) Fill(border.fill, destination);
  const auto locate = constant ? LocatePiece<Border::kConstant> : LocatePiece<Border::kSymmetric>;
  Piece piece;
  for (int y = 0; y < source.size.height; ++y) {
    for (int x = 0; x < source.size.width; x += kPiecePixels) {
      locate(affine, source.size, y, x, std::min(kPiecePixels, source.size.width - x), piece);
      if (piece.begin < piece.end) CopyPiece(source, piece, destination.Pixel(y, x));
    }
  }
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(WarpRows);

void WarpNearest(ImageView source, const Affine& affine, const Border& border,
                 MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(WarpRows)(source, affine, border, destination);
}

}  // namespace ladle
#endif
