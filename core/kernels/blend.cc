#include "core/kernels/blend.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace ladle {

static uint8_t Gray(const uint8_t* p) {
  constexpr float k = 1.0F / 255;
  return static_cast<uint8_t>((p[0] * k * 0.2989F + p[1] * k * 0.5870F + p[2] * k * 0.1140F) *
                              255.5F);
}

uint64_t SumGray(ImageView image) {
  uint64_t sum = 0;
  for (int y = 0; y < image.size.height; ++y)
    for (int x = 0; x < image.size.width; ++x) sum += Gray(image.Pixel(y, x));
  return sum;
}

void BlendWithGray(ImageView source, float factor, MutableImageView destination) {
  for (int y = 0; y < source.size.height; ++y)
    for (int x = 0; x < source.size.width; ++x) {
      const uint8_t gray = Gray(source.Pixel(y, x));
      for (int c = 0; c < kChannels; ++c)
        destination.Pixel(y, x)[c] = Blend(gray, source.Pixel(y, x)[c], factor);
    }
}

void BlendWithSmoothed(ImageView source, float factor, MutableImageView destination) {
  for (int y = 0; y < source.size.height; ++y)
    std::memcpy(destination.Row(y), source.Row(y), source.row_bytes());
  for (int y = 1; y < source.size.height - 1; ++y)
    for (int i = kChannels; i < source.row_bytes() - kChannels; ++i) {
      int sum = 4 * source.Row(y)[i];
      for (int k = 0; k < 9; ++k) sum += source.Pixel(y + k / 3 - 1, k % 3 - 1)[i];
      destination.Row(y)[i] = Blend(sum / 13, source.Row(y)[i], factor);
    }
}

}  // namespace ladle
