#include "core/codec/jpeg/baseline/scan.h"

#include <algorithm>

#include "core/codec/jpeg/segments.h"

// Compiles the rest of this file once per instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codec/jpeg/baseline/scan.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ladle::baseline::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Unstuffs up to the next marker and leaves `from` on it, or on the last byte if there is none.
uint8_t* CopyUntilMarker(const uint8_t*& from, const uint8_t* end, uint8_t* to) {
  constexpr hn::ScalableTag<uint8_t> kU8;
  constexpr int kVectorBytes = hn::MaxLanes(kU8);
  const uint8_t* next = from;
#if HWY_TARGET == HWY_AVX3_DL
  // This set drops bytes in one instruction, which spares a mispredicted branch at each 0xff.
  if (end - next > kVectorBytes + 1) {
    *to++ = *next++;
    for (; end - next > kVectorBytes; next += kVectorBytes) {
      const auto bytes = hn::LoadU(kU8, next);
      const auto follows_ff = hn::Eq(hn::LoadU(kU8, next - 1), hn::Set(kU8, 0xff));
      if (!hn::AllFalse(kU8, hn::MaskedNe(follows_ff, bytes, hn::Zero(kU8)))) break;
      hn::StoreU(hn::Compress(bytes, hn::Not(follows_ff)), kU8, to);
      to += kVectorBytes - hn::CountTrue(kU8, follows_ff);
    }
    // The loop below has to see a last 0xff itself.
    if (next[-1] == 0xff) {
      --next;
      --to;
    }
  }
#endif
  while (end - next >= kMarkerBytes) {
    if (end - next > kVectorBytes) {
      const auto bytes = hn::LoadU(kU8, next);
      hn::StoreU(bytes, kU8, to);
      const intptr_t found = hn::FindFirstTrue(kU8, hn::Eq(bytes, hn::Set(kU8, 0xff)));
      if (found < 0) {
        next += kVectorBytes;
        to += kVectorBytes;
        continue;
      }
      next += found;
      to += found;
    }
    const bool is_stuffed = next[0] == 0xff;
    if (is_stuffed && next[1] != 0) break;
    *to++ = next[0];
    next += is_stuffed ? 2 : 1;
  }
  from = next;
  return to;
}

}  // namespace
}  // namespace ladle::baseline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle::baseline {

HWY_EXPORT(CopyUntilMarker);

bool Scan::Unstuff(std::string_view stuffed) {
  const auto* from = reinterpret_cast<const uint8_t*>(stuffed.data());
  const uint8_t* const end = from + stuffed.size();
  uint8_t* to = bytes_.Reset(stuffed.size() + kPaddingBytes);
  restarts_.clear();
  while (true) {
    to = HWY_DYNAMIC_DISPATCH(CopyUntilMarker)(from, end, to);
    size_ = to - data();
    if (end - from < kMarkerBytes) return false;
    if (from[1] == kEndOfImage) break;
    if (from[1] != kFirstRestart + restarts_.size() % 8) return false;
    restarts_.push_back(size_);
    to = std::copy_n(from, kMarkerBytes, to);
    from += kMarkerBytes;
  }
  std::fill_n(to, kPaddingBytes, 0);
  return true;
}

}  // namespace ladle::baseline
#endif
