#include "core/codec/avif/yuv.h"

#include <algorithm>
#include <vector>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codec/avif/yuv.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

// Zeros past `end`.
template <typename Sample>
HWY_INLINE F32s LoadSamples(YuvImage::Plane plane, int y, int x, int end) {
  const auto* row = reinterpret_cast<const Sample*>(plane.data + y * plane.stride);
  const auto samples = hn::LoadN(hn::Rebind<Sample, decltype(kI32)>(), row + x, end - x);
  return hn::ConvertTo(kF32, hn::PromoteTo(kI32, samples));
}

// This is exact, since the samples are small whole numbers.
HWY_INLINE F32s Between(F32s nearest, F32s other) {
  return hn::Add(hn::Mul(nearest, hn::Set(kF32, 0.75F)), hn::Mul(other, hn::Set(kF32, 0.25F)));
}

// Interpolates one plane's chroma for the region's part of a row.
template <typename Sample>
class ChromaLine {
 public:
  ChromaLine(const YuvImage& image, int plane, Rect region)
      : plane_(image.planes[plane]),
        sampling_(image.sampling),
        last_row_((image.size.height - 1) / sampling_.height),
        begin_(std::max(0, region.left - 1) / sampling_.width),
        end_(std::min(image.size.width - 1, region.right()) / sampling_.width + 1),
        offset_(region.left - begin_ * sampling_.width),
        narrow_(end_ - begin_ + 2 + kLanes32),
        wide_(2 * narrow_.size()) {}

  // Starts at the region's left edge, and may be read to the end of its last vector.
  const float* Row(int y) {
    if (plane_.data == nullptr) return wide_.data();
    const int nearest = y / sampling_.height;
    const int other =
        sampling_.height == 1 ? y : std::clamp(nearest + (y % 2 == 0 ? -1 : 1), 0, last_row_);
    float* narrow = &narrow_[1];
    const int count = end_ - begin_;
    for (int i = 0; i < count; i += kLanes32) {
      hn::StoreU(Between(LoadSamples<Sample>(plane_, nearest, begin_ + i, end_),
                         LoadSamples<Sample>(plane_, other, begin_ + i, end_)),
                 kF32, narrow + i);
    }
    if (sampling_.width == 1) return narrow + offset_;
    // These reach the region only where the line ends at the image's edge.
    narrow[-1] = narrow[0];
    narrow[count] = narrow[count - 1];
    for (int i = 0; i < count; i += kLanes32) {
      const F32s centre = hn::LoadU(kF32, narrow + i);
      hn::StoreInterleaved2(Between(centre, hn::LoadU(kF32, narrow + i - 1)),
                            Between(centre, hn::LoadU(kF32, narrow + i + 1)), kF32, &wide_[2 * i]);
    }
    return &wide_[offset_];
  }

 private:
  const YuvImage::Plane plane_;
  const Size sampling_;
  const int last_row_;
  // The plane's columns that are needed.
  const int begin_;
  const int end_;
  const int offset_;
  std::vector<float> narrow_;
  std::vector<float> wide_;
};

template <typename Sample>
void ConvertSamples(const YuvImage& image, Rect region, SampleRange range,
                    MutableImageView pixels) {
  const auto white = static_cast<float>((1 << image.bits) - 1);
  const double levels = UINT8_MAX / (range.high - range.low);
  const F32s scale = hn::Set(kF32, static_cast<float>(white * levels));
  const F32s lift = hn::Set(kF32, static_cast<float>(0.5 - range.low * levels));
  const F32s zero = hn::Zero(kF32);
  ChromaLine<Sample> u_line(image, 1, region);
  ChromaLine<Sample> v_line(image, 2, region);
  for (int y = region.top; y < region.bottom(); ++y) {
    const float* u = u_line.Row(y);
    const float* v = v_line.Row(y);
    for (int x = 0; x < region.size.width; x += kLanes32) {
      const auto load = [&](YuvImage::Plane plane) HWY_ATTR {
        return LoadSamples<Sample>(plane, y, region.left + x, region.right());
      };
      const F32s luma = hn::Sub(load(image.planes[0]), hn::Set(kF32, image.zeros[0]));
      const F32s blueness = hn::Sub(hn::LoadU(kF32, u + x), hn::Set(kF32, image.zeros[1]));
      const F32s redness = hn::Sub(hn::LoadU(kF32, v + x), hn::Set(kF32, image.zeros[2]));
      const auto level = [&](int channel) HWY_ATTR {
        const auto [of_y, of_u, of_v] = image.weights[channel];
        F32s light = hn::Add(
            hn::Add(hn::Mul(luma, hn::Set(kF32, of_y)), hn::Mul(blueness, hn::Set(kF32, of_u))),
            hn::Mul(redness, hn::Set(kF32, of_v)));
        if (image.alpha.data != nullptr) {
          const F32s alpha = load(image.alpha);
          light = hn::IfThenElseZero(hn::Gt(alpha, zero),
                                     hn::Div(hn::Mul(light, hn::Set(kF32, white)), alpha));
        }
        light = hn::Clamp(light, zero, hn::Set(kF32, 1));
        return hn::ConvertTo(
            kI32, hn::Clamp(hn::Add(hn::Mul(light, scale), lift), zero, hn::Set(kF32, UINT8_MAX)));
      };
      StorePixels(JoinChannels(level(0), level(1), level(2)), pixels.Pixel(y - region.top, x),
                  region.size.width - x);
    }
  }
}

void ConvertYuv(const YuvImage& image, Rect region, SampleRange range, MutableImageView pixels) {
  const auto convert = image.bits > 8 ? ConvertSamples<uint16_t> : ConvertSamples<uint8_t>;
  convert(image, region, range, pixels);
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(ConvertYuv);

void YuvToRgb(const YuvImage& image, Rect region, SampleRange range, MutableImageView pixels) {
  HWY_DYNAMIC_DISPATCH(ConvertYuv)(image, region, range, pixels);
}

}  // namespace ladle
#endif
