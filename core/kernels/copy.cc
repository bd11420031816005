#include "core/kernels/copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/copy.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

void CopyRows(ImageView source, MutableImageView destination) {
  ForEachStretch(
      [&](int y, int64_t pixels)
          HWY_ATTR { std::memcpy(destination.Row(y), source.Row(y), pixels * kChannels); },
      source, destination);
}

void MirrorRows(ImageView source, MutableImageView destination) {
  const int width = source.size.width;
  const int ragged = width % kLanes32;
  const auto reverse_ragged = hn::IndicesFromVec(
      kI32, hn::ZeroIfNegative(hn::Sub(hn::Set(kI32, ragged - 1), hn::Iota(kI32, 0))));
  for (int y = 0; y < source.size.height; ++y) {
    for (int x = 0; x < width - ragged; x += kLanes32) {
      const I32s pixels = LoadPixels(source.Pixel(y, width - x - kLanes32));
      StorePixels(hn::Reverse(kI32, pixels), destination.Pixel(y, x), width - x);
    }
    if (ragged > 0) {
      StorePixels(hn::TableLookupLanes(LoadPixels(source.Row(y)), reverse_ragged),
                  destination.Pixel(y, width - ragged), ragged);
    }
  }
}

void CopyGridRows(ImageView source, std::span<const int> rows, std::span<const int> columns,
                  MutableImageView destination) {
  const auto apart = [](int left, int right) { return right != left + 1; };
  const bool contiguous = std::ranges::adjacent_find(columns, apart) == columns.end();
  for (int y = 0; y < destination.size.height; ++y) {
    const uint8_t* from = source.Row(rows[y]);
    uint8_t* to = destination.Row(y);
    if (contiguous) {
      std::memcpy(to, from + columns[0] * kChannels, destination.row_bytes());
    } else if (y > 0 && rows[y] == rows[y - 1]) {
      std::memcpy(to, destination.Row(y - 1), destination.row_bytes());
    } else {
      GatherPixels([=](ptrdiff_t x) { return from + ptrdiff_t{columns[x]} * kChannels; }, 0,
                   columns.size(), to);
    }
  }
}

void FillRows(Rgb colour, MutableImageView destination) {
  const I32s pixels = hn::Set(kI32, colour[0] | colour[1] << 8 | colour[2] << 16);
  const U8s pattern = hn::TableLookupBytes(pixels, Constant<ChannelOfByte>(kU8));
  ForEachStretch(
      [&](int y, int64_t count) HWY_ATTR {
        uint8_t* to = destination.Row(y);
        for (int64_t x = 0; x < count; x += kVectorBytes / kChannels) {
          StoreUpTo(pattern, kU8, to + x * kChannels, (count - x) * kChannels);
        }
      },
      destination);
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

namespace {

// Consecutive positions on a padded axis that come from first, first + step, and so on.
struct Run {
  int first;
  int step;  // 1, -1, or 0 where the position is beyond an edge that is not mirrored.
  int length;
};

// The longest run of at most `limit` positions from `start`, on an axis of `size` pixels.
Run RunFrom(int64_t start, int limit, int size, Border::Mode mode) {
  const auto run = [limit](int64_t first, int step, int64_t length) {
    return Run{static_cast<int>(first), step, static_cast<int>(std::min<int64_t>(length, limit))};
  };
  if (start >= 0 && start < size) return run(start, 1, size - start);
  if (mode == Border::kConstant || mode == Border::kEdge || size == 1) {
    return start < 0 ? run(0, 0, -start) : run(size - 1, 0, limit);
  }
  const int64_t period = 2 * int64_t{mode == Border::kSymmetric ? size : size - 1};
  const int64_t phase = (start % period + period) % period;
  if (phase < size) return run(phase, 1, size - phase);
  return run(period - phase - (mode == Border::kSymmetric ? 1 : 0), -1, period - phase);
}

void CopyRuns(ImageView source, Run rows, Run columns, const Border& border,
              MutableImageView destination) {
  if (border.mode == Border::kConstant && (rows.step == 0 || columns.step == 0)) {
    Fill(border.fill, destination);
    return;
  }
  const int left = columns.step < 0 ? columns.first - columns.length + 1 : columns.first;
  const ImageView window = {source.Pixel(rows.first, left), destination.size,
                            source.stride * rows.step};
  if (columns.step > 0) {
    Copy(window, destination);
  } else if (columns.step < 0) {
    Mirror(window, destination);
  } else {
    for (int y = 0; y < rows.length; ++y) {
      const uint8_t* edge = window.Row(y);
      Fill({edge[0], edge[1], edge[2]}, destination.Window({y, 0, {1, columns.length}}));
    }
  }
}

}  // namespace

HWY_EXPORT(CopyRows);
HWY_EXPORT(MirrorRows);
HWY_EXPORT(CopyGridRows);
HWY_EXPORT(FillRows);

void Copy(ImageView source, MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(CopyRows)(source, destination);
}

void Mirror(ImageView source, MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(MirrorRows)(source, destination);
}

void CopyWithBorder(ImageView source, int top, int left, const Border& border,
                    MutableImageView destination) {
  const auto [height, width] = destination.size;
  for (int y = 0; y < height;) {
    const Run rows = RunFrom(int64_t{top} + y, height - y, source.size.height, border.mode);
    for (int x = 0; x < width;) {
      const Run columns = RunFrom(int64_t{left} + x, width - x, source.size.width, border.mode);
      CopyRuns(source, rows, columns, border,
               destination.Window({y, x, {rows.length, columns.length}}));
      x += columns.length;
    }
    y += rows.length;
  }
}

void CopyGrid(ImageView source, std::span<const int> rows, std::span<const int> columns,
              MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(CopyGridRows)(source, rows, columns, destination);
}

void Fill(Rgb colour, MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(FillRows)(colour, destination);
}

}  // namespace ladle
#endif
