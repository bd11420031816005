#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/kernels/convert.h"
#include "core/render/edits.h"

namespace ladle {

inline int ChannelCount(ChannelOrder order) { return order == ChannelOrder::kGray ? 1 : kChannels; }

// Where an element lies in one image's tensor.
struct TensorShape {
  Size size;
  int channels;
  bool channels_first;

  size_t elements() const { return size.pixels() * channels; }
  size_t IndexOf(int y, int x, int channel) const {
    const size_t pixel = static_cast<size_t>(y) * size.width + x;
    return channels_first ? channel * size.pixels() + pixel : pixel * channels + channel;
  }
};

// Turns pixels into a tensor, with the work that is done on floating-point values on the way. Keeps
// its memory from one image to the next. Not thread-safe.
class TensorWriter {
 public:
  // `addends` is empty, or has one value for each element of the tensor.
  void Write(ImageView pixels, const TensorFormat& format, std::span<const float> addends,
             std::span<const Erasure> erasures, void* destination);

 private:
  std::vector<float> scratch_;
};

}  // namespace ladle
