#include "core/kernels/resize.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace ladle {

namespace {
struct Taps {
  int first;
  std::vector<float> weights;
};

std::vector<Taps> AxisTaps(int from, int to, bool antialias) {
  const double scale = static_cast<double>(from) / to;
  const double radius = antialias ? std::max(scale, 1.0) : 1.0;
  std::vector<Taps> axis(to);
  for (int o = 0; o < to; ++o) {
    const double centre = (o + 0.5) * scale;
    axis[o].first = std::max(0, static_cast<int>(centre - radius + 0.5));
    float sum = 0;
    for (int i = axis[o].first; i < std::min(from, static_cast<int>(centre + radius + 0.5)); ++i)
      sum += axis[o].weights.emplace_back(1 - std::abs(i + 0.5 - centre) / radius);
    for (float& weight : axis[o].weights) weight /= sum;
  }
  return axis;
}
}  // namespace

void Resize(ImageView source, MutableImageView destination, const ResizeOptions& options) {
  const auto rows = AxisTaps(source.size.height, destination.size.height, options.antialias);
  const auto columns = AxisTaps(source.size.width, destination.size.width, options.antialias);
  for (int y = 0; y < rows.size(); ++y)
    for (int x = 0; x < columns.size(); ++x)
      for (int c = 0; c < kChannels; ++c) {
        float sum = 0.5F;
        for (int j = 0; j < rows[y].weights.size(); ++j)
          for (int i = 0; i < columns[x].weights.size(); ++i)
            sum += rows[y].weights[j] * columns[x].weights[i] *
                   source.Pixel(rows[y].first + j, columns[x].first + i)[c];
        destination.Pixel(y, options.mirror ? columns.size() - 1 - x : x)[c] =
            std::min(sum, 255.0F);
      }
}

}  // namespace ladle
