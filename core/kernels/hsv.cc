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

// A pixel's hue is `own_hue + lean / chroma`, where `own_hue` is that of its highest channel.
struct Colour {
  F32s highest;
  F32s chroma;
  F32s lean;
  F32s own_hue;
};

HWY_INLINE Colour ColourOf(I32s pixels, float shift) {
  const F32s red = ChannelOf<0>(pixels);
  const F32s green = ChannelOf<1>(pixels);
  const F32s blue = ChannelOf<2>(pixels);
  const F32s highest = hn::Max(hn::Max(red, green), blue);
  const auto by_highest = [&](F32s if_red, F32s if_green, F32s if_blue) HWY_ATTR {
    return hn::IfThenElse(hn::Eq(highest, red), if_red,
                          hn::IfThenElse(hn::Eq(highest, green), if_green, if_blue));
  };
  return {highest, hn::Sub(highest, hn::Min(hn::Min(red, green), blue)),
          by_highest(hn::Sub(green, blue), hn::Sub(blue, red), hn::Sub(red, green)),
          by_highest(hn::Set(kF32, shift), hn::Set(kF32, shift + 2), hn::Set(kF32, shift + 4))};
}

HWY_INLINE I32s PixelsOf(F32s hue, F32s highest, F32s chroma) {
  return JoinChannels(ChannelAt(0, hue, highest, chroma), ChannelAt(2, hue, highest, chroma),
                      ChannelAt(4, hue, highest, chroma));
}

void AdjustHsvInRows(ImageView source, float hue_turns, float saturation_factor,
                     MutableImageView destination) {
  const float shift = 6 * hue_turns;
  MapImage(source, destination, [=](I32s pixels) HWY_ATTR {
    const auto [highest, chroma, lean, own_hue] = ColourOf(pixels, shift);
    const F32s hue = hn::Add(hn::Div(lean, hn::Max(chroma, hn::Set(kF32, 1))), own_hue);
    return PixelsOf(hue, highest,
                    hn::Min(hn::Mul(chroma, hn::Set(kF32, saturation_factor)), highest));
  });
}

// 255 times a share, rounded down as if the product were exact. The rounded product may have gone
// up to a whole number, which the exact difference from 256 times the share tells.
HWY_INLINE I32s ByteOf(F32s share) {
  const I32s whole = hn::ConvertInRangeTo(kI32, hn::Mul(share, hn::Set(kF32, 255)));
  const F32s rest = hn::Sub(hn::Mul(share, hn::Set(kF32, 256)), hn::ConvertTo(kF32, whole));
  return hn::Add(whole, hn::BitCast(kI32, hn::VecFromMask(kF32, hn::Lt(rest, share))));
}

// One step of the hue moves a channel by up to six levels, so on the way to its byte the hue is
// rounded wherever Pillow rounds it.
void TurnHueInRows(ImageView source, uint8_t steps, MutableImageView destination) {
  MapImage(source, destination, [=](I32s pixels) HWY_ATTR {
    const F32s one = hn::Set(kF32, 1);
    const auto [highest, chroma, lean, own_hue] = ColourOf(pixels, 0);
    const F32s back = hn::Div(hn::Sub(chroma, hn::Abs(lean)), hn::Max(chroma, one));
    const F32s hue =
        hn::IfThenElse(hn::Lt(lean, hn::Zero(kF32)), hn::Add(hn::Sub(own_hue, one), back),
                       hn::Sub(hn::Add(own_hue, one), back));
    const F32s turns = hn::Div(hue, hn::Set(kF32, 6));
    const I32s hue_byte =
        ByteOf(hn::Add(turns, hn::IfThenElseZero(hn::Lt(turns, hn::Zero(kF32)), one)));
    const I32s turned = hn::And(hn::Add(hue_byte, hn::Set(kI32, steps)), hn::Set(kI32, 255));
    const F32s saturation = hn::ConvertTo(kF32, ByteOf(hn::Div(chroma, hn::Max(highest, one))));
    return PixelsOf(hn::Mul(hn::ConvertTo(kF32, turned), hn::Set(kF32, 6.0F / 255)), highest,
                    hn::Mul(hn::Mul(highest, saturation), hn::Set(kF32, 1.0F / 255)));
  });
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(AdjustHsvInRows);
HWY_EXPORT(TurnHueInRows);

void AdjustHsv(ImageView source, float hue_turns, float saturation_factor,
               MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(AdjustHsvInRows)(source, hue_turns, saturation_factor, destination);
}

void TurnHueLikePillow(ImageView source, uint8_t steps, MutableImageView destination) {
  HWY_DYNAMIC_DISPATCH(TurnHueInRows)(source, steps, destination);
}

}  // namespace ladle
#endif
