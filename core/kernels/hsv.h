#pragma once

#include "core/kernels/image.h"

namespace ladle {

// Adds `hue_turns` (-0.5 to 0.5) to each pixel's hue and multiplies its saturation by
// `saturation_factor` (0 or more), up to full saturation. Only the result is rounded, not the hue
// or the saturation. `destination` may be `source` itself.
void AdjustHsv(ImageView source, float hue_turns, float saturation_factor,
               MutableImageView destination);

// Converts to Pillow's 8-bit HSV, adds `steps` to the hue modulo 256, and converts back. The result
// is within one level of Pillow's. `destination` may be `source` itself.
void TurnHueLikePillow(ImageView source, uint8_t steps, MutableImageView destination);

}  // namespace ladle
