// COCO defines a polygon's mask by its outline. Each edge is walked on the tracing grid, one step
// at a time along its longer axis. Wherever a step passes over the middle of a column of pixels,
// the column changes between outside and inside. Here those steps are computed, not walked to.

#include "core/targets/objects/shape_mask.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "core/base/status.h"
#include "core/data/shapes.h"
#include "core/render/edits.h"
#include "ladle/v1/object_file.pb.h"

namespace ladle {
namespace {

// This bounds the time and memory that a mask takes. A disc in the widest image has 131,070.
constexpr int64_t kMaxCrossings = 1 << 21;

// The middle of pixel 0 lies between this point of the grid and the next.
constexpr int kBeforeMiddle = kTracingScale / 2;

// The first of `count` pixels whose middle lies after this point of the grid, or else `count`.
int PixelAfter(int point, int count) {
  return std::clamp((point - kBeforeMiddle + kTracingScale - 1) / kTracingScale, 0, count);
}

// The arithmetic is that of pycocotools, on which the choice between two points depends.
int PointOnLine(int start, double slope, int step) {
  return static_cast<int>(start + slope * step + 0.5);  // NOLINT(bugprone-incorrect-roundings)
}

// For the upper edge of each of an image's rows, and for its bottom edge: the place in `rows` at
// which that edge is passed.
std::vector<int> EdgesAmong(std::span<const int> rows, int height) {
  const auto is_inside = [](int row) { return row >= 0; };
  const auto first = std::ranges::find_if(rows, is_inside);
  const auto end = std::find_if_not(first, rows.end(), is_inside);
  const bool falls = first != end && *first > *(end - 1);
  std::vector<int> edges(height + 1);
  for (auto row = first; row != end; ++row) edges[*row + 1] += falls ? -1 : 1;
  edges[0] = static_cast<int>((falls ? end : first) - rows.begin());
  std::partial_sum(edges.begin(), edges.end(), edges.begin());
  return edges;
}

}  // namespace

absl::Status ShapeMask::Open(std::string_view shape, Size image) {
  v1::ObjectShape parsed;
  if (!parsed.ParseFromString(shape)) return BadRecord("it is damaged");
  if (!parsed.fault().empty()) return BadRecord(parsed.fault());
  image_ = image;
  runs_.assign(parsed.runs().begin(), parsed.runs().end());
  corners_.clear();
  ends_.clear();
  if (!runs_.empty()) {
    if (const Size size = {parsed.height(), parsed.width()}; size != image) {
      return BadRecord(absl::StrCat("it is ", ToText(size), ", but the image is ", ToText(image)));
    }
    const int64_t total = std::reduce(runs_.begin(), runs_.end(), int64_t{0}, std::plus<int64_t>());
    if (total == image.pixels()) return absl::OkStatus();
    return BadRecord(absl::StrCat("its runs have ", total, " pixels, but it has ", image.pixels()));
  }
  const auto on_grid = [in_shares = parsed.in_shares()](int64_t value, int side) {
    return in_shares ? OnTracingGrid(static_cast<double>(value) / kUnitsOfASide * side)
                     : static_cast<int>(value);
  };
  int64_t crossings = 0;
  for (const v1::ObjectShape::Polygon& polygon : parsed.polygons()) {
    const size_t first = corners_.size();
    int64_t x = 0;
    int64_t y = 0;
    for (int i = 0; i + 1 < polygon.steps_size(); i += 2) {
      x += polygon.steps(i);
      y += polygon.steps(i + 1);
      if (std::max(std::abs(x), std::abs(y)) > kMaxCorner) return BadRecord("it is damaged");
      corners_.push_back({on_grid(x, image.width), on_grid(y, image.height)});
    }
    for (size_t i = first, before = corners_.size() - 1; i < corners_.size(); before = i++) {
      crossings += std::abs(PixelAfter(corners_[i].x, image.width) -
                            PixelAfter(corners_[before].x, image.width));
    }
    ends_.push_back(corners_.size());
  }
  if (crossings <= kMaxCrossings) return absl::OkStatus();
  return BadRecord(absl::StrCat("its outline crosses columns of pixels ", crossings,
                                " times; the limit is ", kMaxCrossings));
}

void ShapeMask::AddCrossings(Corner a, Corner b) {
  const int first = PixelAfter(std::min(a.x, b.x), image_.width);
  const int end = PixelAfter(std::max(a.x, b.x), image_.width);
  if (first == end) return;
  const bool is_flat = std::abs(b.x - a.x) >= std::abs(b.y - a.y);
  if (is_flat ? a.x > b.x : a.y > b.y) std::swap(a, b);
  const int steps = is_flat ? b.x - a.x : b.y - a.y;
  const double slope = static_cast<double>(is_flat ? b.y - a.y : b.x - a.x) / steps;
  for (int x = first; x < end; ++x) {
    const int before = x * kTracingScale + kBeforeMiddle;
    // The upper end of the step from `before` to the point after it, or back.
    int y = 0;
    if (is_flat) {
      const int step = before - a.x;
      y = std::min(PointOnLine(a.y, slope, step), PointOnLine(a.y, slope, step + 1));
    } else {
      const auto has_crossed = [&](int step) {
        return (PointOnLine(a.x, slope, step) > before) == (slope > 0);
      };
      int step = std::clamp(static_cast<int>((before + 0.5 - a.x) / slope), 0, steps - 1);
      while (step > 0 && has_crossed(step)) --step;
      while (step + 1 < steps && !has_crossed(step + 1)) ++step;
      y = a.y + step;
    }
    crossings_.push_back({x, PixelAfter(y, image_.height)});
  }
}

void ShapeMask::TracePolygon(std::span<const Corner> corners) {
  crossings_.clear();
  for (size_t i = 0, before = corners.size() - 1; i < corners.size(); before = i++) {
    AddCrossings(corners[before], corners[i]);
  }
  if (crossings_.empty()) return;
  // A counting sort by column leaves only each column's few rows to sort.
  const auto [leftmost, rightmost] = std::ranges::minmax(crossings_, {}, &Crossing::x);
  column_ends_.assign(rightmost.x - leftmost.x + 1, 0);
  for (const Crossing& crossing : crossings_) ++column_ends_[crossing.x - leftmost.x];
  std::exclusive_scan(column_ends_.begin(), column_ends_.end(), column_ends_.begin(), 0);
  rows_.resize(crossings_.size());
  for (const auto [x, y] : crossings_) rows_[column_ends_[x - leftmost.x]++] = y;
  for (int x = leftmost.x, start = 0; const int end : column_ends_) {
    std::sort(rows_.begin() + start, rows_.begin() + end);
    // A closed outline crosses each column an even number of times.
    for (; start < end; start += 2) {
      if (rows_[start] < rows_[start + 1])
        stretches_.push_back({x, rows_[start], rows_[start + 1]});
    }
    ++x;
  }
}

void ShapeMask::TraceRuns() {
  const int height = image_.height;
  int start = 0;
  for (size_t i = 0; i < runs_.size(); ++i) {
    const int end = start + static_cast<int>(runs_[i]);
    for (int x = start / height; i % 2 == 1 && start < end && x * height < end; ++x) {
      stretches_.push_back(
          {x, std::max(start - x * height, 0), std::min(end - x * height, height)});
    }
    start = end;
  }
}

void ShapeMask::Trace() {
  stretches_.clear();
  TraceRuns();
  for (size_t start = 0; const size_t end : ends_) {
    TracePolygon(std::span(corners_).subspan(start, end - start));
    start = end;
  }
  if (ends_.size() < 2) return;
  std::ranges::sort(stretches_);
  size_t kept = 0;
  for (const Stretch stretch : stretches_) {
    Stretch* last = kept > 0 ? &stretches_[kept - 1] : nullptr;
    if (last != nullptr && last->x == stretch.x && stretch.top <= last->bottom) {
      last->bottom = std::max(last->bottom, stretch.bottom);
    } else {
      stretches_[kept++] = stretch;
    }
  }
  stretches_.resize(kept);
}

void ShapeMask::Paint(std::span<const int> rows, std::span<const int> columns, uint8_t* to) {
  const ptrdiff_t width = std::ssize(columns);
  std::fill_n(to, rows.size() * width, 0);
  const std::vector<int> edges = EdgesAmong(rows, image_.height);
  Trace();
  // The stretches of column x are those from starts[x] up to starts[x + 1].
  std::vector<int> starts(image_.width + 1);
  for (const Stretch& stretch : stretches_) ++starts[stretch.x + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  // This marks where a column changes, and the loop after it carries each value downwards, which
  // takes whole rows at a time.
  ptrdiff_t left = width;
  ptrdiff_t right = 0;
  int first = INT_MAX;
  int last = 0;
  for (ptrdiff_t i = 0; i < width; ++i) {
    const int x = columns[i];
    if (x < 0) continue;
    for (int n = starts[x]; n < starts[x + 1]; ++n) {
      for (const int edge : {edges[stretches_[n].top], edges[stretches_[n].bottom]}) {
        if (edge < std::ssize(rows)) to[edge * width + i] ^= 1;
        first = std::min(first, edge);
        last = std::max(last, edge);
      }
      left = std::min(left, i);
      right = i + 1;
    }
  }
  for (int row = first; row < std::min<ptrdiff_t>(last, std::ssize(rows) - 1); ++row) {
    const uint8_t* above = to + row * width;
    uint8_t* below = to + (row + 1) * width;
    std::transform(above + left, above + right, below + left, below + left, std::bit_xor());
  }
}

}  // namespace ladle
