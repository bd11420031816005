#include "tests/core/kernels/test_elements.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ladle {
namespace {

constexpr uint8_t kGuard = 0xA5;

// The nearest 16-bit float with this many fraction bits, ties to even.
uint16_t RoundTo16Bits(float value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isinf(value)) return sign | infinity;
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const int steps = std::lrint(std::ldexp(std::abs(double{value}), fraction_bits - exponent));
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + steps, infinity);
}

}  // namespace

std::vector<uint8_t> Tensor(std::span<const float> values, ElementType type, int guard_bytes) {
  std::vector<uint8_t> bytes(guard_bytes, kGuard);
  const auto append = [&](auto element) {
    for (const uint8_t byte : std::bit_cast<std::array<uint8_t, sizeof(element)>>(element))
      bytes.push_back(byte);
  };
  for (const float value : values) {
    if (type == ElementType::kUint8) append(static_cast<uint8_t>(std::lrint(value)));
    if (type == ElementType::kFloat32) append(value);
    if (type == ElementType::kFloat16) append(RoundTo16Bits(value, 10));
    if (type == ElementType::kBfloat16) append(RoundTo16Bits(value, 7));
    if (type == ElementType::kFloat64) append(double{value});
  }
  bytes.resize(bytes.size() + guard_bytes, kGuard);
  // So that AddressSanitizer sees any read beyond the end.
  bytes.shrink_to_fit();
  return bytes;
}

std::vector<uint8_t> Spoiled(std::vector<uint8_t> tensor) {
  for (size_t i = kGuardBytes; i < tensor.size() - kGuardBytes; ++i) tensor[i] = ~tensor[i];
  return tensor;
}

}  // namespace ladle
