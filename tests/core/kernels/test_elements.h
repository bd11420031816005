// Tensors of every element type, built one element at a time.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/kernels/convert.h"

namespace ladle {

inline constexpr std::array kElementTypes = {ElementType::kUint8, ElementType::kFloat32,
                                             ElementType::kFloat16, ElementType::kBfloat16,
                                             ElementType::kFloat64};

inline constexpr int kGuardBytes = 64;

// The nearest element to each value, ties to even, between two guards of `guard_bytes`.
std::vector<uint8_t> Tensor(std::span<const float> values, ElementType type,
                            int guard_bytes = kGuardBytes);

// The same size and guards, with every element wrong.
std::vector<uint8_t> Spoiled(std::vector<uint8_t> tensor);

}  // namespace ladle
