#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/codec/jpeg/baseline/huffman.h"

namespace ladle::baseline {

// What one lookup decodes: two symbols of a block, or one. The first of two lies wholly within the
// index, so its value is known. A lone symbol counts as the second, and overwrites a first of zero.
struct alignas(8) Step {
  // Of both symbols. 0 if the next symbol is too long or unknown.
  uint8_t bits = 0;
  // 64 - bits.
  uint8_t shift = 0;
  // How far along the zigzag order the first symbol moves, and how far both do.
  uint8_t first_advance = 0;
  uint8_t advance = 0;
  int16_t first_value = 0;
  // As Symbol's, but it also cancels the first symbol's bits.
  uint16_t bias = 0;
};

// The steps through an MCU as a state machine. A state is a block and the zigzag place of its
// latest symbol; places past the last coefficient stand for the end of the block.
struct StepStates {
  // Codes that are longer than the index all start with several ones. One step takes those and adds
  // this to the state, and the next takes the rest. That costs less than a mispredicted branch.
  static constexpr int kInLongCode = 2 * kBlockValues;
  static constexpr int kPerBlock = kInLongCode + kBlockValues;
  static constexpr int kCount = kMaxMcuBlocks * kPerBlock;
  static constexpr int kMaxIndexBits = 10;

  // The lookups are as wide as pays for decoding about `bytes` of the scan. `tables` must be the
  // same object each time.
  void Build(const Frame& frame, const HuffmanTables& tables, size_t bytes);

  // By state, the table for what comes next.
  std::array<const Step*, kCount> steps;
  // The next advance counts from this state.
  std::array<uint16_t, kCount> origins;
  // Where in the block the latest symbol's value goes.
  std::array<uint8_t, kCount> places;
  // Values from this block to the next symbol's.
  std::array<uint8_t, kCount> block_steps;

  // The end of an MCU, and so the state in which a segment starts.
  uint32_t start = 0;
  // What makes a window an index of `steps`.
  int index_shift = 0;
  // By block, for the symbols that no step covers.
  std::array<const HuffmanTable*, kMaxMcuBlocks> dc_tables;
  std::array<const HuffmanTable*, kMaxMcuBlocks> ac_tables;
  // By block, how many bits the first step of a long code takes.
  std::array<int, kMaxMcuBlocks> leading_ones;

 private:
  struct Tables {
    void Build(const Component& component, int width, Step* narrower);

    using Table = std::array<Step, 1 << kMaxIndexBits>;
    // At the start of a block, and within one.
    Table from_dc;
    Table from_ac;
    // These two have only single steps.
    Table near_end;
    Table after_ones;
    int leading_ones;
  };

  int layout_ = 0;
  std::array<Tables, kMaxComponents> tables_;
  // Only for building those.
  Tables::Table narrower_;
};

}  // namespace ladle::baseline
