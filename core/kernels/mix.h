#pragma once

#include <cstddef>

#include "core/kernels/convert.h"

namespace ladle {

// Mixup of two tensors of `count` elements, in place and from their original values:
// a = a_keeps * a + (1 - a_keeps) * b, and b = b_keeps * b + (1 - b_keeps) * a. The arithmetic is
// float32, rounded to the nearest element, ties to even. Reads nothing beyond the tensors.
void MixPair(ElementType type, void* a, void* b, size_t count, float a_keeps, float b_keeps);

}  // namespace ladle
