#include "core/kernels/hsv.h"

#include <cstdint>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/hsv.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

// Hues are in sixths of a turn. A channel is highest within one sixth of its own hue, and lowest
// from two sixths away. `hue` must be within nine sixths of `own_hue`.
HWY_INLINE I32s ChannelAt(float own_hue, F32s hue, F32s highest, F32s chroma) {
  const F32s one = hn::Set(kF32, 1);
  const F32s one_way = hn::AbsDiff(hue, hn::Set(kF32, own_hue));
  const F32s distance = hn::Min(one_way, hn::AbsDiff(one_way, hn::Set(kF32, 6)));
  const F32s drop = hn::Clamp(hn::Sub(distance, one), hn::Zero(kF32), one);
  return hn::ConvertInRangeTo(
      kI32, hn::Sub(hn::Add(highest, hn::Set(kF32, 0.5F)), hn::Mul(chroma, drop)));
}

void AdjustHsvInRows(ImageView source, float hue_turns, float saturation_factor,
                     MutableImageView destination) {
  const float shift = 6 * hue_turns;
  MapImage(source, destination, [=](I32s pixels) HWY_ATTR {
    const F32s red = ChannelOf<0>(pixels);
    const F32s green = ChannelOf<1>(pixels);
    const F32s blue = ChannelOf<2>(pixels);
    const F32s highest = hn::Max(hn::Max(red, green), blue);
    const F32s chroma = hn::Sub(highest, hn::Min(hn::Min(red, green), blue));
    const auto by_highest = [&](F32s if_red, F32s if_green, F32s if_blue) HWY_ATTR {
      return hn::IfThenElse(hn::Eq(highest, red), if_red,
                            hn::IfThenElse(hn::Eq(highest, green), if_green, if_blue));
    };
    const F32s lean = by_highest(hn::Sub(green, blue), hn::Sub(blue, red), hn::Sub(red, green));
    const F32s hue = hn::Add(
        hn::Div(lean, hn::Max(chroma, hn::Set(kF32, 1))),
        by_highest(hn::Set(kF32, shift), hn::Set(kF32, shift + 2), hn::Set(kF32, shift + 4)));
    const F32s new_chroma = hn::Min(hn::Mul(chroma, hn::Set(kF32, saturation_factor)), highest);
    return JoinChannels(ChannelAt(0, hue, highest, new_chroma),
                        ChannelAt(2, hue, highest, new_chroma),
                        ChannelAt(4, hue, highest, new_chroma));
  });
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(AdjustHsvInRows);

void AdjustHsv(ImageView source, float hue_turns, float saturation_factor,
               MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(AdjustHsvInRows)(source, hue_turns, saturation_factor, destination);
}

}  // namespace ladle
#endif
