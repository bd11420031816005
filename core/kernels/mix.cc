#include "core/kernels/mix.h"

#include <cstdint>

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/mix.cc"
#include <hwy/foreach_target.h>

#include "core/kernels/elements-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {
namespace {

HWY_INLINE F32s Mix(F32s own, F32s other, float keeps) {
  return hn::Add(hn::Mul(hn::Set(kF32, keeps), own), hn::Mul(hn::Set(kF32, 1 - keeps), other));
}

void MixElements(ElementType type, void* a, void* b, int64_t count, float a_keeps, float b_keeps) {
  VisitElements(type, a, [=](auto* first) HWY_ATTR {
    auto* second = static_cast<decltype(first)>(b);
    for (int64_t i = 0; i < count; i += kLanes32) {
      const F32s a_values = LoadElements(first + i, count - i);
      const F32s b_values = LoadElements(second + i, count - i);
      StoreElements(Mix(a_values, b_values, a_keeps), first + i, count - i);
      StoreElements(Mix(b_values, a_values, b_keeps), second + i, count - i);
    }
  });
}

}  // namespace
}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle {

HWY_EXPORT(MixElements);

void MixPair(ElementType type, void* a, void* b, size_t count, float a_keeps, float b_keeps) {
  HWY_DYNAMIC_DISPATCH(MixElements)(type, a, b, count, a_keeps, b_keeps);
}

}  // namespace ladle
#endif
