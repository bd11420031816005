#include "core/codec/baseline/survey.h"

#include "core/codec/baseline/seek_points.h"

// Compiles the rest of this file once per instruction set. There are no vectors here, but the newer
// sets have cheaper shifts.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/codec/baseline/survey.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ladle::baseline::HWY_NAMESPACE {
namespace {

// Always has a whole symbol in its window, so that a lookup never waits for the next load.
class BitReader {
 public:
  HWY_INLINE BitReader(const Scan& scan, size_t byte)
      : start_(scan.data()), next_(scan.data() + byte) {
    Skip(0);
  }

  HWY_INLINE uint64_t window() const { return window_; }
  HWY_INLINE uint64_t position() const { return 8 * (next_ - start_) - count_; }

  HWY_INLINE void Skip(int bits) {
    static_assert(kFullBits >= 2 * kMaxSymbolBits);
    window_ = (window_ | LoadWindow(next_) >> count_) << bits;
    next_ += (63 - count_) / 8;
    count_ = (count_ | kFullBits) - bits;
  }

 private:
  static constexpr uint64_t kFullBits = 56;

  const uint8_t* start_;
  const uint8_t* next_;
  uint64_t window_ = 0;
  uint64_t count_ = 0;
};

HWY_INLINE bool SkipAcSymbols(const SkipTable& skips, const HuffmanTable& table,
                              BitReader& reader) {
  constexpr unsigned kLast = kBlockValues - 1;
  for (unsigned place = 0; place != kLast;) {
    const SkipTable::Skip skip = skips.Find(reader.window());
    const unsigned reached = place + skip.advance;
    if (HWY_LIKELY(reached <= kLast)) {
      reader.Skip(skip.bits);
      place = reached;
    } else if (HWY_LIKELY(reached - SkipTable::Skip::kEndsBlock < kLast)) {
      reader.Skip(skip.bits);
      return true;
    } else {
      // The code is long, or the block fills up partway through these symbols.
      const Symbol symbol = table.Find(reader.window());
      reader.Skip(symbol.bits);
      if (symbol.advance == Symbol::kEndOfBlock) return symbol.bits != 0;
      place += symbol.advance;
      if (place > kLast) return false;
    }
  }
  return true;
}

bool WalkScan(const Frame& frame, const HuffmanTables& tables, const SkipTable* skips,
              const Scan& scan, int interval, std::string& seek_points, bool& met_stray_bytes) {
  const int num_mcus = frame.num_mcus();
  const int mcu_blocks = frame.mcu_blocks();
  const int restart_interval = frame.restart_interval > 0 ? frame.restart_interval : num_mcus;
  if (scan.restarts().size() != (num_mcus - 1) / restart_interval) return false;

  BitReader reader(scan, 0);
  Predictions dc = {};
  const uint32_t* marker = scan.restarts().data();
  for (int mcu = 0, next_point = 0, next_restart = restart_interval; mcu < num_mcus; ++mcu) {
    if (mcu == next_restart) {
      if ((reader.position() + 7) / 8 != *marker) return false;
      reader = BitReader(scan, *marker++ + kMarkerBytes);
      dc = {};
      next_restart += restart_interval;
    }
    if (mcu == next_point) {
      const SeekPoint point = {static_cast<uint32_t>(reader.position()), dc};
      if (!SeekPoints::Append(point, seek_points)) return false;
      next_point += interval;
    }
    for (int block = 0; block < mcu_blocks; ++block) {
      const int c = frame.ComponentOfBlock(block);
      const Symbol symbol = tables.dc(c).Find(reader.window());
      if (symbol.bits == 0) return false;
      dc[c] += symbol.Value(reader.window());
      reader.Skip(symbol.bits);
      if (!SkipAcSymbols(skips[tables.Owner(c)], tables.ac(c), reader)) return false;
    }
    if (reader.position() > scan.num_bits()) return false;
  }
  met_stray_bytes = scan.num_bits() - reader.position() >= 8;
  return true;
}

}  // namespace
}  // namespace ladle::baseline::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ladle::baseline {

HWY_EXPORT(WalkScan);

bool Surveyor::Survey(const Frame& frame, const HuffmanTables& tables, const Scan& scan,
                      size_t max_bytes, std::string& seek_points) {
  for (int c = 0; c < frame.num_components && tables.Owner(c) == c; ++c) {
    skips_[c].Build(frame.components[c].ac);
  }
  const int interval = SeekPoints::Start(frame, max_bytes, seek_points);
  return HWY_DYNAMIC_DISPATCH(WalkScan)(frame, tables, skips_.data(), scan, interval, seek_points,
                                        met_stray_bytes_);
}

}  // namespace ladle::baseline
#endif
