#include "core/targets/segmentation/mask_row.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <vector>

#include "core/base/status.h"
#include "core/codec/limits.h"
#include "core/targets/segmentation/mask_follower.h"

namespace ladle {
namespace {

// The runs are few, so they can have the slow setting. Confidences gain little from it.
constexpr int kThorough = 15;
constexpr int kQuick = 1;
// Only a speckled mask has more code than this share of its pixels. Those may be smaller as pixels.
constexpr int64_t kPixelsAByteOfRuns = 8;

absl::Status Damaged() { return absl::DataLossError("its mask is damaged"); }

absl::StatusOr<std::string> Compress(std::string_view bytes, int effort) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), effort);
  if (ZSTD_isError(size) != 0) return absl::ResourceExhaustedError(ZSTD_getErrorName(size));
  frame.resize(size);
  return frame;
}

std::string AsPixels(Plane<const int32_t> classes) {
  std::string low;
  std::string high;
  for (int y = 0; y < classes.size.height; ++y) {
    for (const int32_t label : std::span(classes.Row(y), classes.size.width)) {
      low.push_back(static_cast<char>(label + 1));
      high.push_back(static_cast<char>((label + 1) >> 8));
    }
  }
  return high.find_first_not_of('\0') == std::string::npos ? low : low + high;
}

absl::Status EncodeClasses(Plane<const int32_t> classes, v1::MaskRow& row) {
  const std::string runs = EncodeRuns(classes);
  const int64_t pixels = classes.size.pixels();
  const bool is_speckled = std::ssize(runs) * kPixelsAByteOfRuns > pixels;
  const int effort = is_speckled && pixels > (1 << 14) ? ZSTD_CLEVEL_DEFAULT : kThorough;
  // The decoder allows neither kind more than two bytes a pixel.
  if (std::ssize(runs) <= 2 * pixels) {
    LADLE_ASSIGN_OR_RETURN(*row.mutable_runs(), Compress(runs, effort));
    if (!is_speckled) return absl::OkStatus();
  }
  LADLE_ASSIGN_OR_RETURN(std::string plain, Compress(AsPixels(classes), effort));
  if (!row.has_runs() || plain.size() < row.runs().size()) row.set_pixels(std::move(plain));
  return absl::OkStatus();
}

std::string LessThoseAbove(Plane<const uint8_t> levels) {
  std::string steps(levels.size.pixels(), '\0');
  const auto [height, width] = levels.size;
  for (int y = 0; y < height; ++y) {
    char* const to = &steps[int64_t{y} * width];
    const uint8_t* const row = levels.Row(y);
    for (int x = 0; x < width; ++x) {
      to[x] = static_cast<char>(row[x] - (y > 0 ? row[x - levels.stride] : 0));
    }
  }
  return steps;
}

// These two loops are functions of their own, since only for parameters does the compiler heed
// __restrict, without which it does not vectorize them.
// Returns the row's highest level.
uint8_t AddAbove(const uint8_t* __restrict above, uint8_t* __restrict row, int width) {
  uint8_t highest = 0;
  for (int x = 0; x < width; ++x) {
    const uint8_t level = row[x] + above[x];
    row[x] = level;
    highest = level > highest ? level : highest;
  }
  return highest;
}

template <typename T>
void FillConfident(const uint8_t* __restrict levels, int count, uint8_t least, T own, T ignored,
                   T* __restrict to) {
  for (int x = 0; x < count; ++x) to[x] = levels[x] >= least ? own : ignored;
}

TopLabel SumUp(Plane<const int32_t> classes, Plane<const uint8_t> levels) {
  std::map<int32_t, int64_t> pixels_of;
  int64_t pixels = 0;
  int64_t total = 0;
  std::vector<ClassRun> runs;
  for (int y = 0; y < classes.size.height; ++y) {
    FindRuns(std::span(classes.Row(y), classes.size.width), runs);
    const uint8_t* const row = levels.data == nullptr ? nullptr : levels.Row(y);
    for (int x = 0; const auto [end, label] : runs) {
      if (label >= 0) {
        pixels_of[label] += end - x;
        pixels += end - x;
        for (; x < end; ++x) total += row == nullptr ? kTopLevel : row[x];
      }
      x = end;
    }
  }
  if (pixels == 0) return {0, 0};
  const auto commonest = std::ranges::max_element(pixels_of, {}, [](auto& e) { return e.second; });
  return {commonest->first, static_cast<float>(1.0 * total / pixels / kTopLevel)};
}

std::array<float, 6> NumbersOf(const PointMap& m) {
  std::array<float, 6> numbers;
  std::ranges::copy(std::array{m.xx, m.xy, m.x0, m.yx, m.yy, m.y0}, numbers.begin());
  return numbers;
}

}  // namespace

uint8_t LevelAtLeast(float confidence) {
  uint8_t level = 0;
  while (level < kTopLevel && ConfidenceOf(level) < confidence) ++level;
  return level;
}

absl::StatusOr<OpaqueRow> EncodeMaskRow(const MaskPlacement& placement,
                                        Plane<const int32_t> classes, Plane<const uint8_t> levels) {
  v1::MaskRow row;
  row.set_image_height(placement.image.height);
  row.set_image_width(placement.image.width);
  row.set_is_upright(placement.is_upright);
  if (classes.size != placement.image) {
    row.set_grid_height(classes.size.height);
    row.set_grid_width(classes.size.width);
  }
  if (const auto numbers = NumbersOf(placement.to_grid); numbers != NumbersOf({})) {
    row.mutable_to_grid()->Assign(numbers.begin(), numbers.end());
  }
  LADLE_RETURN_IF_ERROR(EncodeClasses(classes, row));
  if (levels.data != nullptr) {
    LADLE_ASSIGN_OR_RETURN(*row.mutable_confidences(), Compress(LessThoseAbove(levels), kQuick));
  }
  return OpaqueRow{SumUp(classes, levels), row.SerializeAsString()};
}

void MaskRowDecoder::FreeContext::operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }

absl::Status MaskRowDecoder::Open(std::string_view bytes, int num_classes) {
  if (!row_.ParseFromString(bytes)) return Damaged();
  num_classes_ = num_classes;
  const Size image = {row_.image_height(), row_.image_width()};
  placement_ = {image, row_.is_upright()};
  grid_ = row_.grid_height() == 0 ? image : Size{row_.grid_height(), row_.grid_width()};
  if (const auto& m = row_.to_grid(); !m.empty()) {
    if (m.size() != 6 || !std::ranges::all_of(m, [](float v) { return std::isfinite(v); })) {
      return Damaged();
    }
    placement_.to_grid = {m[0], m[1], m[2], m[3], m[4], m[5]};
  }
  const bool is_possible = std::min({image.height, image.width, grid_.height, grid_.width}) > 0 &&
                           CheckDeclaredSize(image).ok() &&
                           grid_.pixels() <= std::min(image.pixels(), kMaxGridPixels);
  return is_possible ? absl::OkStatus() : Damaged();
}

absl::StatusOr<std::span<uint8_t>> MaskRowDecoder::Decompress(std::string_view frame, size_t most,
                                                              Scratch<uint8_t>& memory) {
  // Its codes for errors are larger than any size.
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > most) return Damaged();
  if (context_ == nullptr) context_.reset(ZSTD_createDCtx());
  if (context_ == nullptr) return absl::ResourceExhaustedError("out of memory");
  uint8_t* const to = memory.Reset(size + kReadSlackBytes);
  if (ZSTD_decompressDCtx(context_.get(), to, size, frame.data(), frame.size()) != size) {
    return Damaged();
  }
  return std::span(to, size);
}

absl::Status MaskRowDecoder::ForEachRow(UseRuns use) {
  const size_t pixels = grid_.pixels();
  LADLE_ASSIGN_OR_RETURN(
      const std::span<uint8_t> code,
      Decompress(row_.has_runs() ? row_.runs() : row_.pixels(), 2 * pixels, code_));
  if (row_.has_runs()) {
    const std::string_view text(reinterpret_cast<const char*>(code.data()), code.size());
    return DecodeRuns(text, grid_, num_classes_, use) ? absl::OkStatus() : Damaged();
  }
  const bool is_wide = code.size() == 2 * pixels;
  if (!is_wide && code.size() != pixels) return Damaged();
  std::vector<int32_t> row(grid_.width);
  std::vector<ClassRun> runs;
  size_t at = 0;
  for (int y = 0; y < grid_.height; ++y) {
    for (int32_t& label : row) {
      label = (code[at] | (is_wide ? code[pixels + at] << 8 : 0)) - 1;
      ++at;
    }
    if (std::ranges::max(row) >= num_classes_) return Damaged();
    FindRuns(row, runs);
    use(y, runs);
  }
  return absl::OkStatus();
}

absl::StatusOr<Plane<const uint8_t>> MaskRowDecoder::Levels() {
  const auto [height, width] = grid_;
  if (row_.confidences().empty()) {
    uint8_t* const only_row = PlaneIn<uint8_t>(levels_, {1, width}).data;
    std::fill_n(only_row, width, kTopLevel);
    return Plane<const uint8_t>{only_row, grid_, /*stride=*/0};
  }
  LADLE_ASSIGN_OR_RETURN(const std::span<uint8_t> steps,
                         Decompress(row_.confidences(), grid_.pixels(), levels_));
  if (std::ssize(steps) != grid_.pixels()) return Damaged();
  const Plane<uint8_t> levels = {steps.data(), grid_};
  uint8_t highest = std::ranges::max(steps.first(width));
  for (int y = 1; y < height; ++y) {
    highest = std::max(highest, AddAbove(levels.Row(y - 1), levels.Row(y), width));
  }
  if (highest > kTopLevel) return Damaged();
  return Plane<const uint8_t>(levels);
}

template <typename T>
absl::Status MaskRowDecoder::Classes(std::span<const uint8_t> least, T ignored, Plane<T> classes) {
  Plane<const uint8_t> levels;
  if (!least.empty() && !row_.confidences().empty()) {
    LADLE_ASSIGN_OR_RETURN(levels, Levels());
  }
  return ForEachRow([&](int y, std::span<const ClassRun> runs) {
    T* const to = classes.Row(y);
    for (int x = 0; const auto [end, label] : runs) {
      const T own = label < 0 ? ignored : static_cast<T>(label);
      if (levels.data == nullptr || label < 0) {
        std::fill(to + x, to + end, own);
      } else {
        FillConfident(levels.Row(y) + x, end - x, least[label], own, ignored, to + x);
      }
      x = end;
    }
  });
}

template absl::Status MaskRowDecoder::Classes(std::span<const uint8_t>, uint8_t, Plane<uint8_t>);
template absl::Status MaskRowDecoder::Classes(std::span<const uint8_t>, int32_t, Plane<int32_t>);

}  // namespace ladle
