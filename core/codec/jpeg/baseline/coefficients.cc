#include "core/codec/jpeg/baseline/coefficients.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>

#include "core/codec/jpeg/baseline/late_stores.h"

// Compiles the rest of this file once per instruction set. There are no vectors here, but the newer
// sets have cheaper shifts.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codec/jpeg/baseline/coefficients.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ladle::baseline::HWY_NAMESPACE {
namespace {

constexpr int kLanes = 8;

template <typename Stores>
class LockStep {
 public:
  LockStep(const Frame& frame, const StepStates& states, const Scan& scan,
           std::span<const Segment> segments, int16_t* blocks)
      : frame_(frame),
        states_(states),
        scan_(scan),
        mcu_values_(frame.mcu_blocks() * kBlockValues),
        waiting_(segments),
        unassigned_(blocks) {}

  bool Run() {
    std::array<Lane, kLanes> lanes;
    Lane* end = lanes.data();
    for (int i = 0; i < kLanes; ++i) Prefetch(i);
    while (end != lanes.data() + kLanes && StartSegment(*end)) ++end;
    const uint8_t* const bytes = scan_.data();
    const uint64_t num_bits = scan_.num_bits();
    const StepStates& states = states_;
    const int index_shift = states.index_shift;
    while (end != lanes.data()) {
      for (Lane* lane = lanes.data(); lane < end; ++lane) {
        if (HWY_UNLIKELY(lane->position > num_bits)) return false;
        if (HWY_UNLIKELY(Advance(bytes, states, index_shift, *lane)) && !FinishRun(*lane))
          *lane = *--end;
      }
    }
    return !met_unknown_code_;
  }

 private:
  // A lane works through one segment after another, in runs that stop at each restart marker.
  struct Lane {
    uint64_t position;
    uint64_t state;
    int16_t* block;
    int16_t* run_end;
    // What is left of the segment, this run included.
    Segment rest;
    int run_mcus;
    Stores stores;
  };

  // Takes the two steps that one load is sure to hold. True at the end of the run.
  HWY_INLINE bool Advance(const uint8_t* bytes, const StepStates& states, int index_shift,
                          Lane& lane) {
    static_assert(2 * kMaxSymbolBits <= kWindowBits);
    lane.stores.MakeAll();
    uint64_t position = lane.position;
    uint64_t window = WindowAt(bytes, position);
    uint64_t state = lane.state;
    int16_t* block = lane.block;
    int stores = 0;
    const auto take_step = [&]() HWY_ATTR {
      const Step& step = states.steps[state][window >> index_shift];
      const uint64_t bits = step.bits;
      if (HWY_UNLIKELY(bits == 0)) return false;
      const uint64_t origin = states.origins[state];
      state = origin + step.advance;
      lane.stores.Add(stores++, block + states.places[origin + step.first_advance],
                      step.first_value);
      // The end of a block is a zero for the last coefficient, which is zero anyway.
      lane.stores.Add(stores++, block + states.places[state],
                      static_cast<int16_t>((window >> step.shift) + step.bias));
      block += states.block_steps[state];
      window <<= bits;
      position += bits;
      return HWY_LIKELY(block != lane.run_end) != 0;
    };
    // NOLINTNEXTLINE(misc-redundant-expression): each call moves on.
    const bool took_all = take_step() && take_step();
    lane.position = position;
    lane.state = state;
    lane.block = block;
    if (HWY_LIKELY(took_all)) return false;
    lane.stores.MakeFirst(stores);
    return block == lane.run_end || DecodeOneSymbol(lane);
  }

  // For a symbol that no step covers. An unknown one ends its block, so the run still comes to
  // an end. True if it has.
  HWY_NOINLINE bool DecodeOneSymbol(Lane& lane) {
    const uint32_t origin = states_.origins[lane.state];
    const uint32_t block = origin / StepStates::kPerBlock;
    if (lane.state % StepStates::kPerBlock >= StepStates::kInLongCode) {
      lane.position -= states_.leading_ones[block];
    }
    const uint64_t window = WindowAt(scan_.data(), lane.position);
    const bool is_dc = states_.block_steps[lane.state] != 0;
    const Symbol symbol = (is_dc ? states_.dc_tables : states_.ac_tables)[block]->Find(window);
    met_unknown_code_ |= symbol.bits == 0;
    lane.position += symbol.bits;
    lane.state = origin + symbol.advance;
    lane.block[states_.places[lane.state]] = symbol.Value(window);
    lane.block += states_.block_steps[lane.state];
    return lane.block == lane.run_end;
  }

  // A large scan has left the cache by now, and the lanes hop about too much for the processor to
  // guess what they will read. A segment is taken to end where the next starts.
  void Prefetch(size_t index) const {
    constexpr uint64_t kLineBytes = 64;
    constexpr uint64_t kMaxBytes = 1024;
    if (index >= waiting_.size()) return;
    const uint64_t begin = waiting_[index].start.position / 8;
    uint64_t end = std::min(begin + kMaxBytes, scan_.num_bits() / 8);
    if (index + 1 < waiting_.size()) {
      end = std::min(end, waiting_[index + 1].start.position / 8 + kLineBytes);
    }
    for (uint64_t at = begin; at < end; at += kLineBytes) hwy::Prefetch(scan_.data() + at);
  }

  bool StartSegment(Lane& lane) {
    if (waiting_.empty()) return false;
    Prefetch(kLanes);
    lane.rest = waiting_.front();
    waiting_ = waiting_.subspan(1);
    lane.position = lane.rest.start.position;
    lane.state = states_.start;
    lane.block = unassigned_;
    unassigned_ = std::fill_n(unassigned_, lane.rest.num_mcus * mcu_values_, 0);
    StartRun(lane);
    return true;
  }

  void StartRun(Lane& lane) const {
    lane.run_mcus = lane.rest.num_mcus;
    if (const int interval = frame_.restart_interval; interval > 0) {
      lane.run_mcus = std::min(lane.run_mcus, interval - lane.rest.first_mcu % interval);
    }
    lane.run_end = lane.block + lane.run_mcus * mcu_values_;
  }

  // False if the lane has no more work.
  HWY_NOINLINE bool FinishRun(Lane& lane) {
    AddUpDcDifferences(lane.run_end - lane.run_mcus * mcu_values_, lane.run_end,
                       lane.rest.start.dc);
    lane.rest.first_mcu += lane.run_mcus;
    lane.rest.num_mcus -= lane.run_mcus;
    if (lane.rest.num_mcus == 0) return StartSegment(lane);
    lane.position = ((lane.position + 7) / 8 + kMarkerBytes) * 8;
    lane.rest.start.dc = {};
    StartRun(lane);
    return true;
  }

  void AddUpDcDifferences(int16_t* block, const int16_t* end, Predictions dc) const {
    const auto add = [&block](int& prediction) {
      *block = static_cast<int16_t>(prediction += *block);
      block += kBlockValues;
    };
    while (block != end) {
      for (int i = 0; i < frame_.luma_blocks(); ++i) add(dc[0]);
      if (frame_.num_components == 1) continue;
      add(dc[1]);
      add(dc[2]);
    }
  }

  const Frame& frame_;
  const StepStates& states_;
  const Scan& scan_;
  const int mcu_values_;
  std::span<const Segment> waiting_;
  int16_t* unassigned_;
  bool met_unknown_code_ = false;
};

bool DecodeInLockStep(const Frame& frame, const StepStates& states, const Scan& scan,
                      std::span<const Segment> segments, int16_t* blocks) {
  return LoadsWaitForStores() ? LockStep<LateStores>(frame, states, scan, segments, blocks).Run()
                              : LockStep<PromptStores>(frame, states, scan, segments, blocks).Run();
}

}  // namespace
}  // namespace ladle::baseline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle::baseline {

HWY_EXPORT(DecodeInLockStep);

bool DecodeSegments(const Frame& frame, const StepStates& states, const Scan& scan,
                    std::span<const Segment> segments, int16_t* blocks) {
  return HWY_DYNAMIC_DISPATCH(DecodeInLockStep)(frame, states, scan, segments, blocks);
}

}  // namespace ladle::baseline
#endif
