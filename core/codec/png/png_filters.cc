#include "core/codec/png/png_filters.h"

#include <algorithm>
#include <array>
#include <cstring>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codec/png/png_filters.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

// The neighbour that is nearest to left + up - corner; ties go to the left, then up.
HWY_INLINE U8s PaethPrediction(U8s left, U8s up, U8s corner) {
  const U8s to_left = hn::AbsDiff(up, corner);
  const U8s to_up = hn::AbsDiff(left, corner);
  const U8s of_two = hn::IfThenElse(hn::Gt(to_left, to_up), up, left);
  // The corner can be nearest only if it lies between the other two.
  const auto is_between = hn::Xor(hn::Gt(left, corner), hn::Gt(up, corner));
  const auto is_nearer = hn::Gt(hn::Min(to_left, to_up), hn::AbsDiff(to_left, to_up));
  return hn::IfThenElse(hn::And(is_between, is_nearer), corner, of_two);
}

// A pixel depends on the one before it and on two above. So each row of a band gets a lane of four
// bytes, and runs one pixel behind the row above it. The lanes take their turns in pieces.
template <int kBytes>
void UnfilterBand(uint8_t* rows, ptrdiff_t stride, Size size) {
  constexpr int kPieceTurns = 128;
  alignas(kVectorBytes) std::array<std::array<uint32_t, kLanes32>, kPieceTurns> turns;
  alignas(kVectorBytes) std::array<uint32_t, kLanes32> filters = {};
  for (int y = 0; y < size.height; ++y) filters[y] = rows[y * stride] * 0x01010101U;
  const auto uses = [&](PngFilter filter) HWY_ATTR {
    return hn::Eq(hn::BitCast(kU8, hn::Load(kU32, filters.data())), hn::Set(kU8, filter));
  };
  const auto uses_sub = uses(kPngSub);
  const auto uses_up = uses(kPngUp);
  const auto uses_average = uses(kPngAverage);
  const auto uses_paeth = uses(kPngPaeth);
  U8s left = hn::Zero(kU8);
  U8s corner = hn::Zero(kU8);
  const int num_turns = size.width + size.height - 1;
  for (int first = 0; first < num_turns; first += kPieceTurns) {
    const int count = std::min(kPieceTurns, num_turns - first);
    const auto for_each_pixel = [&](auto visit) HWY_ATTR {
      for (int y = 0; y < size.height; ++y) {
        const int begin = std::max(0, y - first);
        const int end = std::min(count, size.width + y - first);
        uint8_t* row = rows + y * stride + 1;
        const ptrdiff_t offset = first - y;
        HWY_UNROLL(4)
        for (ptrdiff_t i = begin; i < end; ++i) visit(turns[i][y], row + (offset + i) * kBytes);
      }
    };
    // A row that has not begun has to give zeros.
    std::fill_n(turns.begin(), count, std::array<uint32_t, kLanes32>());
    for_each_pixel([](uint32_t& lane, const uint8_t* pixel) { std::memcpy(&lane, pixel, 4); });
    for (int i = 0; i < count; ++i) {
      uint32_t above = 0;
      std::memcpy(&above, rows - stride + 1 + std::min(first + i, size.width - 1) * kBytes, 4);
      const U8s up =
          hn::BitCast(kU8, hn::Or(hn::Slide1Up(kU32, hn::BitCast(kU32, left)),
                                  hn::IfThenElseZero(hn::FirstN(kU32, 1), hn::Set(kU32, above))));
      const U8s average =
          hn::Sub(hn::AverageRound(left, up), hn::And(hn::Xor(left, up), hn::Set(kU8, 1)));
      U8s prediction = hn::IfThenElse(uses_up, up, hn::IfThenElseZero(uses_sub, left));
      prediction = hn::IfThenElse(uses_average, average, prediction);
      prediction = hn::IfThenElse(uses_paeth, PaethPrediction(left, up, corner), prediction);
      left = hn::Add(prediction, hn::BitCast(kU8, hn::Load(kU32, turns[i].data())));
      corner = up;
      hn::Store(hn::BitCast(kU32, left), kU32, turns[i].data());
    }
    for_each_pixel([](const uint32_t& lane, uint8_t* pixel) { std::memcpy(pixel, &lane, kBytes); });
  }
}

template <int kBytes>
void AddPixelBefore(uint8_t* row, int row_bytes) {
  constexpr hn::FixedTag<uint8_t, 4> kPixel;
  auto sum = hn::Zero(kPixel);
  for (int i = 0; i < row_bytes; i += kBytes) {
    sum = hn::Add(sum, hn::LoadU(kPixel, row + i));
    std::array<uint8_t, 4> bytes;
    hn::StoreU(sum, kPixel, bytes.data());
    std::memcpy(row + i, bytes.data(), kBytes);
  }
}

void AddRowAbove(const uint8_t* above, uint8_t* row, int row_bytes) {
  constexpr hn::FixedTag<uint8_t, 16> kSixteen;
  int i = 0;
  for (; i + 16 <= row_bytes; i += 16) {
    hn::StoreU(hn::Add(hn::LoadU(kSixteen, row + i), hn::LoadU(kSixteen, above + i)), kSixteen,
               row + i);
  }
  for (; i < row_bytes; ++i) row[i] += above[i];
}

template <int kBytes>
void UnfilterPixels(uint8_t* rows, ptrdiff_t stride, Size size) {
  for (int y = 0; y < size.height;) {
    uint8_t* row = rows + y * stride;
    if (*row == kPngAverage || *row == kPngPaeth) {
      const int band = std::min(kLanes32, size.height - y);
      UnfilterBand<kBytes>(row, stride, {band, size.width});
      y += band;
      continue;
    }
    // These are quicker alone.
    if (*row == kPngSub) AddPixelBefore<kBytes>(row + 1, size.width * kBytes);
    if (*row == kPngUp) AddRowAbove(row + 1 - stride, row + 1, size.width * kBytes);
    ++y;
  }
}

void UnfilterRows(uint8_t* rows, ptrdiff_t stride, int pixel_bytes, Size size) {
  if (pixel_bytes == 1) return UnfilterPixels<1>(rows, stride, size);
  if (pixel_bytes == 3) return UnfilterPixels<3>(rows, stride, size);
  UnfilterPixels<4>(rows, stride, size);
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(UnfilterRows);

void Unfilter(uint8_t* rows, ptrdiff_t stride, int pixel_bytes, Size size) {
  HWY_DYNAMIC_DISPATCH(UnfilterRows)(rows, stride, pixel_bytes, size);
}

}  // namespace ladle
#endif
