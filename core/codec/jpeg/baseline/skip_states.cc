#include "core/codec/jpeg/baseline/skip_states.h"

#include <algorithm>
#include <bit>

namespace ladle::baseline {
namespace {

// For a short scan, wide tables take longer to build than they save.
int IndexBitsFor(size_t scan_bytes) {
  return std::clamp<int>(std::bit_width(scan_bytes / 8), 7, SkipTable::kMaxIndexBits);
}

}  // namespace

void SkipStates::Build(const Frame& frame, const HuffmanTables& tables) {
  constexpr int kLast = kBlockValues - 1;
  const int index_bits = IndexBitsFor(frame.scan.size());
  for (int c = 0; c < frame.num_components && tables.Owner(c) == c; ++c) {
    skip_tables_[c].Build(frame.components[c], index_bits);
  }
  if (layout_ == tables.LayoutOf(frame) && index_shift == 64 - index_bits) return;
  layout_ = tables.LayoutOf(frame);
  index_shift = 64 - index_bits;
  for (int block = 0; block < frame.mcu_blocks(); ++block) {
    const int component = frame.ComponentOfBlock(block);
    dc_tables[block] = &tables.dc(component);
    ac_tables[block] = &tables.ac(component);
    const int next_block = (block + 1) % frame.mcu_blocks();
    const SkipTable& own = skip_tables_[tables.Owner(component)];
    const SkipTable& next = skip_tables_[tables.Owner(frame.ComponentOfBlock(next_block))];
    const auto end_block_at = [&](uint32_t state) {
      skips[state] = next.from_dc();
      origins[state] = next_block * kPerBlock;
      ended[state] = 1;
    };
    const int first = block * kPerBlock;
    std::fill_n(&skips[first], kPerBlock, nullptr);
    for (int state = first; state < first + kLast; ++state) {
      skips[state] = own.from_ac();
      origins[state] = state;
      ended[state] = 0;
      end_block_at(state + SkipTable::Skip::kEndsBlock);
    }
    start = first + kLast;
    end_block_at(start);
  }
}

}  // namespace ladle::baseline
