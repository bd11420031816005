#include "core/kernels/box_blur.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/box_blur.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

constexpr int kWeightBits = 24;

// Averages `count` bytes from each of `taps`. The first and the last share what the others' weight
// leaves.
void AverageLines(std::span<const uint8_t* const> taps, uint32_t weight, int count, uint8_t* to) {
  constexpr hn::Rebind<uint8_t, decltype(kI32)> kBytes;
  const auto inner = taps.subspan(1, taps.size() - 2);
  const uint32_t outer_weight = ((1U << kWeightBits) - inner.size() * weight) / 2;
  for (int i = 0; i < count; i += kLanes32) {
    auto sum = hn::Zero(kU32);
    for (const uint8_t* tap : inner) sum = hn::Add(sum, LoadWidened(kU32, tap + i));
    const auto outer =
        hn::Add(LoadWidened(kU32, taps.front() + i), LoadWidened(kU32, taps.back() + i));
    const auto total = hn::MulAdd(
        sum, hn::Set(kU32, weight),
        hn::MulAdd(outer, hn::Set(kU32, outer_weight), hn::Set(kU32, 1U << (kWeightBits - 1))));
    StoreUpTo(hn::DemoteTo(kBytes, hn::BitCast(kI32, hn::ShiftRight<kWeightBits>(total))), kBytes,
              to + i, count - i);
  }
}

void BoxBlurRows(ImageView source, float radius, bool vertical, MutableImageView destination) {
  const auto [height, width] = source.size;
  const int reach = static_cast<int>(radius) + 1;
  const auto weight = static_cast<uint32_t>((1 << kWeightBits) / (radius * 2 + 1));
  std::vector<const uint8_t*> taps(2 * reach + 1);
  // One row with its border, for the horizontal pass.
  std::vector<uint8_t> line((width + 2 * reach) * kChannels + kReadSlackBytes);
  uint8_t* const first = &line[reach * kChannels];
  for (int y = 0; y < height; ++y) {
    for (int d = -reach; d <= reach; ++d) {
      taps[reach + d] =
          vertical ? source.Row(std::clamp(y + d, 0, height - 1)) : first + d * kChannels;
    }
    if (!vertical) {
      std::memcpy(first, source.Row(y), source.row_bytes());
      for (int d = 1; d <= reach; ++d) {
        std::memcpy(first - d * kChannels, source.Row(y), kChannels);
        std::memcpy(first + (width - 1 + d) * kChannels, source.Pixel(y, width - 1), kChannels);
      }
    }
    AverageLines(taps, weight, source.row_bytes(), destination.Row(y));
  }
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(BoxBlurRows);

void BoxBlur(ImageView source, float radius, bool vertical, MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(BoxBlurRows)(source, radius, vertical, destination);
}

}  // namespace ladle
#endif
