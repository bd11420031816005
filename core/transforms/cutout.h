#pragma once

#include "core/transforms/op.h"
#include "ladle/v1/transforms.pb.h"

namespace ladle {

// Paints `box` around a uniformly random pixel, clipped to the image.
void ChooseCutout(Size box, Rgb colour, Rng& rng, Recipe& recipe);

// Whether such a box hides the whole image wherever it falls, which is surely a mistake.
bool AlwaysCovers(Size box, StaticSize image);

OpOrError MakeOp(const v1::Cutout& spec);

}  // namespace ladle
