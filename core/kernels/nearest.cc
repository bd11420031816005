#include "core/kernels/nearest.h"

#include <algorithm>
#include <array>
#include <climits>
#include <type_traits>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/nearest.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

// How 16 neighbouring destination pixels are shuffled out of a source row.
struct Block {
  // The leftmost source pixel, and how many loads of 16 reach from there to the rightmost.
  int first = 0;
  int loads = 0;
  // Of each pixel from `first`. Those that get the fill lie beyond every load.
  std::array<uint8_t, kBlockBytes> offsets = {};
};

// Beyond this many loads, it is quicker to fetch each pixel by itself.
constexpr int kMaxLoads = 8;
static_assert(kBlockBytes <= kReadSlackBytes);

Block BlockOf(std::span<const int> columns) {
  int first = INT_MAX;
  int last = -1;
  for (const int x : columns) {
    if (x >= 0) first = std::min(first, x);
    last = std::max(last, x);
  }
  if (last < 0) return {};
  Block block = {first, (last - first) / kBlockBytes + 1};
  std::ranges::transform(columns, block.offsets.begin(),
                         [first](int x) { return x < 0 ? UINT8_MAX : x - first; });
  return block;
}

// Works on strips of the destination, so that their blocks fit on the stack.
void PickBytes(Plane<const uint8_t> source, std::span<const int> rows, std::span<const int> columns,
               uint8_t fill, Plane<uint8_t> destination) {
  constexpr hn::FixedTag<uint8_t, kBlockBytes> kBlock;
  constexpr int kStripBlocks = 128;
  const auto sixteen = hn::Set(kBlock, kBlockBytes);
  std::array<Block, kStripBlocks> blocks;
  for (int left = 0; left < destination.size.width; left += kStripBlocks * kBlockBytes) {
    const int width = std::min(kStripBlocks * kBlockBytes, destination.size.width - left);
    for (int x = 0; x < width; x += kBlockBytes) {
      blocks[x / kBlockBytes] =
          BlockOf(columns.subspan(left + x, std::min(kBlockBytes, width - x)));
    }
    for (int y = 0; y < destination.size.height; ++y) {
      uint8_t* to = destination.Row(y) + left;
      if (rows[y] < 0) {
        std::fill_n(to, width, fill);
        continue;
      }
      if (y > 0 && rows[y] == rows[y - 1]) {
        std::copy_n(to - destination.stride, width, to);
        continue;
      }
      const uint8_t* from = source.Row(rows[y]);
      for (int x = 0; x < width; x += kBlockBytes) {
        const Block& block = blocks[x / kBlockBytes];
        if (block.loads > kMaxLoads) {
          for (int i = x; i < std::min(x + kBlockBytes, width); ++i) {
            to[i] = columns[left + i] < 0 ? fill : from[columns[left + i]];
          }
          continue;
        }
        auto pixels = hn::Set(kBlock, fill);
        auto offsets = hn::LoadU(kBlock, block.offsets.data());
        for (int load = 0; load < block.loads; ++load) {
          const auto loaded = hn::LoadU(kBlock, from + block.first + load * kBlockBytes);
          const auto lanes = hn::And(offsets, hn::Set(kBlock, kBlockBytes - 1));
          pixels =
              hn::IfThenElse(hn::Lt(offsets, sixteen), hn::TableLookupBytes(loaded, lanes), pixels);
          offsets = hn::Sub(offsets, sixteen);
        }
        StoreUpTo(pixels, kBlock, to + x, width - x);
      }
    }
  }
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(PickBytes);

template <typename T>
void PickPixels(Plane<const T> source, std::span<const int> rows, std::span<const int> columns,
                T fill, Plane<T> destination) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    HWY_DYNAMIC_DISPATCH(PickBytes)(source, rows, columns, fill, destination);
  } else {
    for (int y = 0; y < destination.size.height; ++y) {
      const T* from = rows[y] < 0 ? nullptr : source.Row(rows[y]);
      std::ranges::transform(columns, destination.Row(y),
                             [=](int x) { return from == nullptr || x < 0 ? fill : from[x]; });
    }
  }
}

template <typename T>
void WarpPlane(Plane<const T> source, const PillowAffine& affine, T fill, Plane<T> destination) {
  // Copies, since a store of bytes could otherwise change these for all that the compiler knows.
  const auto [xx, xy, x0, yx, yy, y0] = affine;
  const double height = source.size.height;
  const double width = source.size.width;
  for (int row = 0; row < destination.size.height; ++row) {
    const double row_x = xy * (row + 0.5) + x0;
    const double row_y = yy * (row + 0.5) + y0;
    T* to = destination.Row(row);
    double centre = 0.5;
    for (int column = 0; column < destination.size.width; ++column, centre += 1) {
      const double x = xx * centre + row_x;
      const double y = yx * centre + row_y;
      const bool is_inside = x >= 0 && x < width && y >= 0 && y < height;
      to[column] = is_inside ? source.Row(static_cast<int>(y))[static_cast<int>(x)] : fill;
    }
  }
}

template void PickPixels(Plane<const uint8_t>, std::span<const int>, std::span<const int>, uint8_t,
                         Plane<uint8_t>);
template void PickPixels(Plane<const int32_t>, std::span<const int>, std::span<const int>, int32_t,
                         Plane<int32_t>);
template void WarpPlane(Plane<const uint8_t>, const PillowAffine&, uint8_t, Plane<uint8_t>);
template void WarpPlane(Plane<const int32_t>, const PillowAffine&, int32_t, Plane<int32_t>);

}  // namespace ladle
#endif
