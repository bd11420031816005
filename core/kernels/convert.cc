#include "core/kernels/convert.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace ladle {

void ConvertToTensor(ImageView source, const TensorFormat& format, void* destination) {
  int64_t pixel = 0;
  for (int y = 0; y < source.size.height; ++y)
    for (int x = 0; x < source.size.width; ++x, ++pixel)
      for (int c = 0; c < kChannels; ++c) {
        const int64_t i =
            format.channels_first ? c * source.size.pixels() + pixel : pixel * kChannels + c;
        const uint8_t byte = source.Pixel(y, x)[c];
        const float value = byte * format.scale_offset.scale[c] + format.scale_offset.offset[c];
        const auto bits = std::bit_cast<uint32_t>(value);
        switch (format.type) {
          case ElementType::kUint8:
            static_cast<uint8_t*>(destination)[i] = byte;
            break;
          case ElementType::kFloat32:
            static_cast<float*>(destination)[i] = value;
            break;
          case ElementType::kFloat16:
            static_cast<_Float16*>(destination)[i] = static_cast<_Float16>(value);
            break;
          case ElementType::kBfloat16:
            static_cast<uint16_t*>(destination)[i] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
            break;
        }
      }
}

}  // namespace ladle
