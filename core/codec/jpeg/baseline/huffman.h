// Lookup tables for a scan's Huffman codes. A symbol is a code and the value bits after it. A
// window is the scan's next bits, the first one highest.

#pragma once

#include <array>
#include <cstdint>

#include "core/codec/jpeg/baseline/frame.h"

namespace ladle::baseline {

inline constexpr int kMaxDcValueBits = 11;
inline constexpr int kMaxAcValueBits = 10;
inline constexpr int kMaxSymbolBits = kMaxCodeBits + kMaxDcValueBits;

struct alignas(4) Symbol {
  static constexpr int kEndOfBlock = kBlockValues;

  // 0 if there is no such symbol.
  uint8_t bits = 0;
  // How far along the zigzag order it moves: 0 for DC, the run of zeros plus 1, or kEndOfBlock.
  uint8_t advance = kEndOfBlock;
  // Cancels the code and applies the sign, so that the value takes only a shift and an addition.
  uint16_t bias = 0;

  int16_t Value(uint64_t window) const {
    return static_cast<int16_t>((window >> (-bits & 63)) + bias);
  }
};

// No symbol if the standard does not allow the meaning.
inline Symbol MakeSymbol(int code, int code_bits, int meaning, bool is_dc, bool positive) {
  const int value_bits = is_dc ? meaning : meaning % 16;
  const int zeros = is_dc ? 0 : meaning / 16;
  if (value_bits > (is_dc ? kMaxDcValueBits : kMaxAcValueBits)) return {};
  int advance = is_dc ? 0 : zeros + 1;
  if (!is_dc && value_bits == 0 && zeros != 15) {
    if (zeros != 0) return {};
    advance = Symbol::kEndOfBlock;
  }
  const int lowest = positive ? 0 : 1 - (1 << value_bits);
  return {.bits = static_cast<uint8_t>(code_bits + value_bits),
          .advance = static_cast<uint8_t>(advance),
          .bias = static_cast<uint16_t>(lowest - (code << value_bits))};
}

// Calls `visit(code, code_bits, meaning)` for the codes of up to `max_bits` bits.
template <typename Visit>
void ForEachCode(const HuffmanSpec& spec, int max_bits, Visit visit) {
  for (int bits = 1, code = 0, index = 0; bits <= max_bits; ++bits, code *= 2) {
    for (int i = 0; i < spec.counts[bits - 1]; ++i) visit(code++, bits, spec.meanings[index++]);
  }
}

class HuffmanTable {
 public:
  // False if `spec` is not a valid code. The table then points into `spec`'s memory.
  bool Build(const HuffmanSpec& spec, bool is_dc);

  // Finds all but the longer codes.
  Symbol FindShort(uint64_t window) const { return short_[window >> (64 - kIndexBits)]; }
  Symbol FindLong(uint64_t window) const;
  Symbol Find(uint64_t window) const {
    const Symbol symbol = FindShort(window);
    if (symbol.bits == 0) [[unlikely]] {
      return FindLong(window);
    }
    return symbol;
  }

 private:
  // Most symbols go through the tables of steps and skips, so this one is quick to build instead.
  static constexpr int kIndexBits = 8;

  std::array<Symbol, 1 << kIndexBits> short_;
  // By length: the first code that is too high, and what to add to a code to find its meaning.
  std::array<int, kMaxCodeBits + 1> end_code_ = {};
  std::array<int, kMaxCodeBits + 1> meaning_offset_ = {};
  std::span<const uint8_t> meanings_;
  bool is_dc_ = false;
};

// Steps over several of a block's symbols at once, without their values.
class SkipTable {
 public:
  static constexpr int kMaxIndexBits = 12;
  // The last symbol's code lies within the index, but not always its value.
  static constexpr int kMaxBits = kMaxIndexBits + kMaxAcValueBits;

  struct alignas(2) Skip {
    // Added to `advance` if the last symbol ends the block.
    static constexpr int kEndsBlock = 128;

    uint8_t bits = 0;
    // The symbols' total, below kBlockValues; exactly that if not even one symbol was found.
    uint8_t advance = 0;
  };

  // The component's codes must be valid.
  void Build(const Component& component, int index_bits);

  // By a window's first `index_bits`: at the start of a block, and within one.
  const Skip* from_dc() const { return from_dc_.data(); }
  const Skip* from_ac() const { return &from_ac_[1 << index_bits_]; }

 private:
  void Fill(const HuffmanSpec& spec, bool is_dc, int width, Skip* next) const;

  int index_bits_ = 0;
  std::array<Skip, 1 << kMaxIndexBits> from_dc_;
  // The table for windows of n bits starts at 2^n. Each is built from the narrower ones.
  std::array<Skip, 2 << kMaxIndexBits> from_ac_;
};

// The tables of a frame's components. Cb and Cr nearly always share theirs.
class HuffmanTables {
 public:
  // False if any is invalid.
  bool Build(const Frame& frame);

  const HuffmanTable& dc(int component) const { return dc_[Owner(component)]; }
  const HuffmanTable& ac(int component) const { return ac_[Owner(component)]; }
  // The component whose tables this one uses.
  int Owner(int component) const { return component == 2 && chroma_shares_ ? 1 : component; }
  // Equal for frames whose blocks take the same turns among the tables, and never 0. A state
  // machine that was built for one of them serves the others.
  int LayoutOf(const Frame& frame) const { return 2 * frame.mcu_blocks() + Owner(2); }

 private:
  std::array<HuffmanTable, kMaxComponents> dc_;
  std::array<HuffmanTable, kMaxComponents> ac_;
  bool chroma_shares_ = false;
};

}  // namespace ladle::baseline
