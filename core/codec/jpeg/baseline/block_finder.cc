#include "core/codec/jpeg/baseline/block_finder.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <utility>

// Compiles the rest of this file once per instruction set. There are no vectors here, but the newer
// sets have cheaper shifts.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codec/jpeg/baseline/block_finder.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ladle::baseline::HWY_NAMESPACE {
namespace {

constexpr int kPrefetchBytes = 256;
static_assert(kPrefetchBytes < Scan::kPaddingBytes);

struct Lane {
  uint32_t position;
  uint32_t last;
  uint64_t state;
  BlockStart* next;
  BlockStart* full;
  Stretch* stretch;
};

// For a code that is long or unknown, or a block that fills up partway through a skip's symbols.
HWY_NOINLINE void StepOverOneSymbol(const SkipStates& states, const uint8_t* bytes, Lane& lane) {
  constexpr int kLast = kBlockValues - 1;
  const uint32_t origin = states.origins[lane.state];
  const int place = origin % SkipStates::kPerBlock;
  const auto& tables = states.ended[lane.state] ? states.dc_tables : states.ac_tables;
  const Symbol symbol =
      tables[origin / SkipStates::kPerBlock]->Find(WindowAt(bytes, lane.position));
  const bool overruns = symbol.advance != Symbol::kEndOfBlock && place + symbol.advance > kLast;
  if (symbol.bits == 0 || overruns) lane.next[-1] |= kUnsoundBlock;
  // A guessed walk may well meet such a block, and has to go on.
  lane.position += std::max<int>(symbol.bits, 1);
  lane.state = origin + std::min<int>(symbol.advance, kLast - place);
  *lane.next = lane.position;
  lane.next += states.ended[lane.state];
}

// Takes the three skips that one load is sure to hold.
HWY_INLINE void Advance(const SkipStates& states, const uint8_t* bytes, Lane& lane) {
  static_assert(2 * SkipTable::kMaxBits + SkipTable::kMaxIndexBits <= kWindowBits);
  const int index_shift = states.index_shift;
  uint32_t position = lane.position;
  uint64_t window = WindowAt(bytes, position);
  // A large scan has left the cache by now.
  hwy::Prefetch(bytes + position / 8 + kPrefetchBytes);
  uint64_t state = lane.state;
  BlockStart* next = lane.next;
  const auto take_skip = [&]() HWY_ATTR {
    const SkipTable::Skip& skip = states.skips[state][window >> index_shift];
    const uint64_t reached = states.origins[state] + skip.advance;
    if (HWY_UNLIKELY(states.skips[reached] == nullptr)) return false;
    state = reached;
    window <<= skip.bits;
    position += skip.bits;
    *next = position;
    next += states.ended[state];
    return true;
  };
  // NOLINTNEXTLINE(misc-redundant-expression): each call moves on.
  const bool took_all = take_skip() && take_skip() && take_skip();
  lane.position = position;
  lane.state = state;
  lane.next = next;
  if (HWY_UNLIKELY(!took_all)) StepOverOneSymbol(states, bytes, lane);
}

void WalkInLockStep(const SkipStates& states, const uint8_t* bytes, std::span<Stretch> stretches) {
  auto waiting = stretches.begin();
  const auto start_stretch = [&](Lane& lane) {
    if (waiting == stretches.end()) return false;
    Stretch& stretch = *waiting++;
    stretch.starts[0] = stretch.first;
    lane = {stretch.first,
            stretch.last,
            states.start,
            stretch.starts + 1,
            stretch.starts + stretch.count,
            &stretch};
    return true;
  };
  std::array<Lane, Stretch::kLanes> lanes;
  Lane* end = lanes.data();
  while (end != lanes.data() + lanes.size() && start_stretch(*end)) ++end;
  while (end != lanes.data()) {
    for (Lane* lane = lanes.data(); lane < end; ++lane) {
      Advance(states, bytes, *lane);
      if (HWY_UNLIKELY(lane->position > lane->last || lane->next >= lane->full)) {
        lane->stretch->count = lane->next - lane->stretch->starts;
        if (!start_stretch(*lane)) *lane = *--end;
      }
    }
  }
}

}  // namespace
}  // namespace ladle::baseline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle::baseline {
namespace {

// Much of a shorter stretch would be walked before its guess comes right.
constexpr uint64_t kMinStretchBytes = 512;
// A smooth stretch has more blocks than its share. Those past its room are walked singly.
constexpr uint64_t kRoomOverShare = 4;

}  // namespace

HWY_EXPORT(WalkInLockStep);

void BlockFinder::AddStretches(uint64_t begin, uint64_t end) {
  const uint64_t longest = std::max(scan_->num_bits() / 8 / Stretch::kLanes + 1, kMinStretchBytes);
  const uint64_t parts = (end - begin) / longest + 1;
  // A block takes at least two bits, whatever size the header declares.
  const uint64_t blocks = std::min<uint64_t>(
      int64_t{frame_->mcus_between_restarts()} * frame_->mcu_blocks(), 4 * (end - begin));
  const auto position = [&](uint64_t part) -> uint32_t {
    return 8 * (begin + (end - begin) * part / parts);
  };
  const uint32_t room = std::min(blocks, kRoomOverShare * blocks / parts) + 1;
  for (uint64_t part = 0; part < parts; ++part) {
    stretches_.push_back({position(part), position(part + 1), room});
  }
}

void BlockFinder::Walk(const Frame& frame, const HuffmanTables& tables, const Scan& scan) {
  frame_ = &frame;
  scan_ = &scan;
  states_.Build(frame, tables);
  stretches_.clear();
  uint64_t begin = 0;
  for (const uint32_t marker : scan.restarts()) {
    AddStretches(begin, marker);
    begin = marker + kMarkerBytes;
  }
  AddStretches(begin, scan.num_bits() / 8);

  size_t total = 0;
  for (const Stretch& stretch : stretches_) total += stretch.count + Stretch::kSpareStarts;
  BlockStart* unused = starts_.Reset(total);
  for (Stretch& stretch : stretches_) {
    stretch.starts = std::exchange(unused, unused + stretch.count + Stretch::kSpareStarts);
  }
  HWY_DYNAMIC_DISPATCH(WalkInLockStep)(states_, scan.data(), stretches_);
  unreached_ = stretches_;
}

std::span<const BlockStart> BlockFinder::From(uint32_t position) {
  const uint32_t mcu_blocks = frame_->mcu_blocks();
  while (!unreached_.empty() && unreached_.front().first <= position) {
    candidates_ = {unreached_.front().starts, unreached_.front().count};
    unreached_ = unreached_.subspan(1);
  }
  while (candidates_.size() > mcu_blocks && PositionOf(candidates_.front()) <= position) {
    if (PositionOf(candidates_.front()) == position) return candidates_;
    candidates_ = candidates_.subspan(mcu_blocks);
  }
  Stretch alone = {position, UINT32_MAX, mcu_blocks + 1, one_mcu_.data()};
  HWY_DYNAMIC_DISPATCH(WalkInLockStep)(states_, scan_->data(), {&alone, 1});
  return {alone.starts, alone.count};
}

}  // namespace ladle::baseline
#endif
