#pragma once

#include <array>
#include <cstdint>

#include "core/codec/jpeg/baseline/huffman.h"

namespace ladle::baseline {

// The skips through an MCU as a state machine. A state is a block and a place in it, to which each
// skip's advance is added.
struct SkipStates {
  static constexpr int kPerBlock = 2 * SkipTable::Skip::kEndsBlock;
  static constexpr int kCount = kMaxMcuBlocks * kPerBlock;

  // `tables` must be the same object each time.
  void Build(const Frame& frame, const HuffmanTables& tables);

  // By state, the table for what comes next. Null if the skip that led here may not be taken.
  std::array<const SkipTable::Skip*, kCount> skips;
  // The next advance counts from this state.
  std::array<uint32_t, kCount> origins;
  // 1 if the block has ended.
  std::array<uint32_t, kCount> ended;

  // The end of an MCU, and so the state in which a walk starts.
  uint32_t start = 0;
  // What makes a window an index of `skips`.
  int index_shift = 0;
  // By block, for the symbols that no skip covers.
  std::array<const HuffmanTable*, kMaxMcuBlocks> dc_tables;
  std::array<const HuffmanTable*, kMaxMcuBlocks> ac_tables;

 private:
  int layout_ = 0;
  std::array<SkipTable, kMaxComponents> skip_tables_;
};

}  // namespace ladle::baseline
