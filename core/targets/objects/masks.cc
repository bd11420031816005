#include "core/targets/objects/masks.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/codec/png/mask_png.h"
#include "core/codec/png/png_file.h"
#include "core/data/shapes.h"

namespace ladle {
namespace {

// Two neighbouring pixels, and the second's share.
struct Taps {
  int first = -1;
  int second = -1;
  float share = 0;

  bool operator==(const Taps&) const = default;
};

// TensorFlow puts the image's edges at the centres of its outermost pixels.
Taps TapsOf(float coordinate, int extent) {
  if (std::isnan(coordinate)) return {};
  const float last = extent - 1;
  const float index = std::clamp(coordinate / extent * last, 0.0F, last);
  const int first = static_cast<int>(index);
  return {first, std::min(first + 1, extent - 1), index - first};
}

// The first pixel that the points along one axis blend, and how many there are up to the last.
std::pair<int, int> TappedSpan(int points, int extent, absl::FunctionRef<float(int)> coordinate) {
  int first = extent;
  int end = 0;
  for (int i = 0; i < points; ++i) {
    const Taps taps = TapsOf(coordinate(i), extent);
    if (taps.first >= 0) first = std::min(first, taps.first);
    end = std::max(end, taps.second + 1);
  }
  return {first, std::max(end - first, 0)};
}

// A part of the image that has all the pixels which the grid's points blend.
Rect TappedWindow(const TracedGrid& grid, Size image) {
  if (!grid.is_upright()) return {0, 0, image};
  const auto [top, height] =
      TappedSpan(grid.size().height, image.height, [&](int i) { return grid.y(i, 0); });
  const auto [left, width] =
      TappedSpan(grid.size().width, image.width, [&](int i) { return grid.x(0, i); });
  return {top, left, {height, width}};
}

std::vector<int> Counting(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

// Calls `value(y, x)` for each point, with what `locate` makes of its two coordinates.
template <typename T, typename Locate, typename Value>
void Sample(const TracedGrid& grid, Size image, Locate locate, Value value, T* to) {
  const auto [height, width] = grid.size();
  std::vector<decltype(locate(0, 0))> columns(width);
  for (int row = 0; row < height; ++row, to += width) {
    if (!grid.is_upright()) {
      for (int i = 0; i < width; ++i) {
        to[i] = value(locate(grid.y(row, i), image.height), locate(grid.x(row, i), image.width));
      }
      continue;
    }
    for (int i = 0; row == 0 && i < width; ++i) columns[i] = locate(grid.x(0, i), image.width);
    const auto y = locate(grid.y(row, 0), image.height);
    if (row > 0 && y == locate(grid.y(row - 1, 0), image.height)) {
      std::copy_n(to - width, width, to);
    } else {
      std::ranges::transform(columns, to, [y, value](auto x) { return value(y, x); });
    }
  }
}

// A threshold meant for the colours that a palette shows, such as 127 for black and white, would
// erase its indices. The setting is to blame, so the record is never skipped.
absl::Status CheckThresholdFits(std::string_view png, std::span<const uint8_t> stored,
                                double threshold) {
  LADLE_ASSIGN_OR_RETURN(const PngFile file, PngFile::Open(png));
  const int greatest = file.has_palette() ? std::ranges::max(stored) : 0;
  if (greatest == 0 || greatest > threshold) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("its palette indices go up to ", greatest,
                                          ", so decoder.mask_binarize_threshold ", threshold,
                                          " leaves nothing of it; set that to 0"));
}

}  // namespace

absl::Status MaskReader::Open(std::string_view mask, Size image, std::optional<double> threshold) {
  image_ = image;
  // One huge mask must not keep its memory for as long as the server lives.
  constexpr size_t kKeptBytes = 8 << 20;
  if (stored_.capacity() > std::max<size_t>(kKeptBytes, 4 * image.pixels())) {
    stored_ = std::vector<uint8_t>();
  }
  if (mask.empty()) return BadRecord("the object has none");
  is_shape_ = absl::ConsumePrefix(&mask, kShapeMark);
  if (is_shape_) {
    table_ = {0, 1};
    return shape_.Open(mask, image);
  }
  LADLE_ASSIGN_OR_RETURN(const Size size, MaskPngSize(mask));
  if (size != image) {
    return BadRecord(absl::StrCat("it is ", ToText(size), ", but the image is ", ToText(image)));
  }
  LADLE_RETURN_IF_ERROR(DecodeMaskPng(mask, stored_).status());
  if (threshold >= 1) LADLE_RETURN_IF_ERROR(CheckThresholdFits(mask, stored_, *threshold));
  for (int level = 0; level < std::ssize(table_); ++level) {
    table_[level] = threshold ? level > *threshold : level;
  }
  return absl::OkStatus();
}

MaskReader::Levels MaskReader::LevelsOf(Rect window) {
  if (!is_shape_) return {stored_.data(), table_.data(), image_.width, 0};
  const auto [height, width] = window.size;
  stored_.resize(window.size.pixels());
  shape_.Paint(Counting(window.top, height), Counting(window.left, width), stored_.data());
  return {stored_.data(), table_.data(), width, ptrdiff_t{window.top} * width + window.left};
}

void MaskReader::SampleNearest(const TracedGrid& grid, uint8_t* to) {
  if (is_shape_ && grid.is_upright()) {
    std::vector<int> rows(grid.size().height);
    std::vector<int> columns(grid.size().width);
    for (int i = 0; int& row : rows) row = PixelOf(grid.y(i++, 0), image_.height);
    for (int i = 0; int& column : columns) column = PixelOf(grid.x(0, i++), image_.width);
    return shape_.Paint(rows, columns, to);
  }
  const Levels levels = LevelsOf({0, 0, image_});
  Sample(
      grid, image_, [](float at, int extent) { return PixelOf(at, extent); },
      [levels](int y, int x) { return y < 0 || x < 0 ? 0 : levels.At(y, x); }, to);
}

void MaskReader::SampleLinear(const TracedGrid& grid, float* to) {
  const auto blend = [levels = LevelsOf(TappedWindow(grid, image_))](Taps y, Taps x) {
    if (y.first < 0 || x.first < 0) return 0.0F;
    const auto across = [&](int row) {
      const float left = levels.At(row, x.first);
      return left + (levels.At(row, x.second) - left) * x.share;
    };
    const float top = across(y.first);
    return top + (across(y.second) - top) * y.share;
  };
  Sample(grid, image_, [](float at, int extent) { return TapsOf(at, extent); }, blend, to);
}

}  // namespace ladle
