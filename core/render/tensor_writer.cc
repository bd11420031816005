#include "core/render/tensor_writer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/random.h"

namespace ladle {
namespace {

constexpr int kNoiseBits = 12;
using NoiseTable = std::array<float, 1 << kNoiseBits>;

// Computing a normal value costs thirty times as much as picking one. These have exactly mean 0 and
// deviation 1.
NoiseTable MakeNoiseTable() {
  Rng rng(0);
  NoiseTable table;
  double squares = 0;
  for (size_t i = 0; i < table.size(); i += 2) {
    table[i] = rng.Normal();
    table[i + 1] = -table[i];
    squares += 2.0 * table[i] * table[i];
  }
  for (float& value : table) value /= std::sqrt(squares / table.size());
  return table;
}

void FillWithNoise(std::span<float> values, Rng& rng) {
  static const NoiseTable kNoise = MakeNoiseTable();
  constexpr size_t kPicksPerDraw = 64 / kNoiseBits;
  const auto fill = [&](size_t start, size_t count) {
    uint64_t bits = rng.Bits();
    for (size_t i = 0; i < count; ++i, bits >>= kNoiseBits) {
      values[start + i] = kNoise[bits % kNoise.size()];
    }
  };
  size_t done = 0;
  for (; done + kPicksPerDraw <= values.size(); done += kPicksPerDraw) fill(done, kPicksPerDraw);
  fill(done, values.size() - done);
}

void Erase(const Erasure& erasure, const TensorShape& shape, float* tensor) {
  Rng rng(erasure.seed);
  const int planes = shape.channels_first ? shape.channels : 1;
  const size_t run = erasure.rect.size.width * shape.channels / planes;
  for (int plane = 0; plane < planes; ++plane) {
    for (int y = erasure.rect.top; y < erasure.rect.bottom(); ++y) {
      const std::span row(tensor + shape.IndexOf(y, erasure.rect.left, plane), run);
      if (!erasure.values) {
        FillWithNoise(row, rng);
      } else if (planes == shape.channels) {
        std::ranges::fill(row, (*erasure.values)[plane]);
      } else {
        for (size_t i = 0; i < run; i += kChannels) std::ranges::copy(*erasure.values, &row[i]);
      }
    }
  }
}

}  // namespace

void TensorWriter::Write(ImageView pixels, const TensorFormat& format,
                         std::span<const float> addends, std::span<const Erasure> erasures,
                         void* destination) {
  if (addends.empty() && erasures.empty()) return ConvertToTensor(pixels, format, destination);

  const TensorShape shape = {pixels.size, ChannelCount(format.channels), format.channels_first};
  const bool in_place = format.type == ElementType::kFloat32;
  if (!in_place) scratch_.resize(shape.elements());
  float* values = in_place ? static_cast<float*>(destination) : scratch_.data();
  TensorFormat as_floats = format;
  as_floats.type = ElementType::kFloat32;
  ConvertToTensor(pixels, as_floats, values);
  if (!addends.empty()) AddFloats(addends, values);
  for (const Erasure& erasure : erasures) Erase(erasure, shape, values);
  if (!in_place) ConvertFloats(scratch_, format.type, destination);
}

}  // namespace ladle
