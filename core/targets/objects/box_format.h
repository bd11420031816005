// Between a Box and the four numbers by which files and trainers give one.

#pragma once

#include <array>

#include "core/kernels/image.h"
#include "core/render/point_map.h"
#include "ladle/v1/annotations.pb.h"

namespace ladle {

using BoxNumbers = std::array<double, 4>;

bool IsNormalized(v1::BoxFormat format);

// `image` is what normalized numbers are shares of.
Box BoxOf(const BoxNumbers& numbers, v1::BoxFormat format, Size image);
BoxNumbers NumbersOf(Box box, v1::BoxFormat format, Size image);

}  // namespace ladle
