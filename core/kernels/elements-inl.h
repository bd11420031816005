// Moves float32 vectors to and from tensors of any element type. Only for this folder's .cc files.

// Highway includes each kernel once per target, so this guard flips instead of staying set.
#if defined(LADLE_CORE_KERNELS_ELEMENTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LADLE_CORE_KERNELS_ELEMENTS_INL_H_
#undef LADLE_CORE_KERNELS_ELEMENTS_INL_H_
#else
#define LADLE_CORE_KERNELS_ELEMENTS_INL_H_
#endif

#include <cstdint>
#include <type_traits>

#include "core/kernels/convert.h"
#include "core/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ladle::HWY_NAMESPACE {

// Calls `visit` with `elements` as a pointer to their type.
template <typename Visit>
HWY_INLINE void VisitElements(ElementType type, void* elements, Visit visit) {
  switch (type) {
    case ElementType::kUint8:
      return visit(static_cast<uint8_t*>(elements));
    case ElementType::kFloat32:
      return visit(static_cast<float*>(elements));
    case ElementType::kFloat16:
      return visit(static_cast<hwy::float16_t*>(elements));
    case ElementType::kBfloat16:
      return visit(static_cast<hwy::bfloat16_t*>(elements));
    case ElementType::kFloat64:
      return visit(static_cast<double*>(elements));
  }
}

// Loads as many lanes as lie in `room`, and zeros after them.
template <typename D>
HWY_INLINE hn::Vec<D> LoadUpTo(D d, const hn::TFromD<D>* from, int64_t room) {
  return HWY_LIKELY(room >= int64_t{hn::MaxLanes(D())}) ? hn::LoadU(d, from)
                                                        : hn::LoadN(d, from, room);
}

template <typename Element>
HWY_INLINE F32s LoadElements(const Element* from, int64_t room) {
  if constexpr (std::is_same_v<Element, float>) {
    return LoadUpTo(kF32, from, room);
  } else if constexpr (std::is_same_v<Element, double>) {
    constexpr hn::ScalableTag<double> kF64;
    constexpr hn::Half<decltype(kF32)> kHalfF32;
    constexpr int kHalf = kLanes32 / 2;
    const auto upper = room > kHalf ? LoadUpTo(kF64, from + kHalf, room - kHalf) : hn::Zero(kF64);
    return hn::Combine(kF32, hn::DemoteTo(kHalfF32, upper),
                       hn::DemoteTo(kHalfF32, LoadUpTo(kF64, from, room)));
  } else {
    const auto narrow = LoadUpTo(hn::Rebind<Element, decltype(kF32)>(), from, room);
    if constexpr (std::is_same_v<Element, uint8_t>) {
      return hn::ConvertTo(kF32, hn::PromoteTo(kI32, narrow));
    } else {
      return hn::PromoteTo(kF32, narrow);
    }
  }
}

// Rounds to nearest, ties to even, and stores as many lanes as fit in `room`.
template <typename Element>
HWY_INLINE void StoreElements(F32s values, Element* to, int64_t room) {
  if constexpr (std::is_same_v<Element, float>) {
    StoreUpTo(values, kF32, to, room);
  } else if constexpr (std::is_same_v<Element, double>) {
    constexpr hn::ScalableTag<double> kF64;
    constexpr int kHalf = kLanes32 / 2;
    StoreUpTo(hn::PromoteLowerTo(kF64, values), kF64, to, room);
    if (room > kHalf) StoreUpTo(hn::PromoteUpperTo(kF64, values), kF64, to + kHalf, room - kHalf);
  } else {
    constexpr hn::Rebind<Element, decltype(kF32)> kElements;
    if constexpr (std::is_same_v<Element, uint8_t>) {
      StoreUpTo(hn::DemoteTo(kElements, hn::NearestInt(values)), kElements, to, room);
    } else {
      StoreUpTo(hn::DemoteTo(kElements, values), kElements, to, room);
    }
  }
}

}  // namespace ladle::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
