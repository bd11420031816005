#include "core/codec/jpeg/baseline/step_states.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/codec/jpeg/baseline/idct.h"

namespace ladle::baseline {
namespace {

constexpr int kLast = kBlockValues - 1;
// A block that fills up ends without a symbol, and what follows is in another code. So the first of
// two symbols moves at most this far, and this near the end the steps are single.
constexpr int kMaxFirstAdvance = 4;

// The zigzag order sweeps the anti-diagonals, up and down in turn.
constexpr auto kPlaceOfZigzag = [] {
  std::array<uint8_t, kBlockValues> places = {};
  for (int diagonal = 0, next = 0; next < kBlockValues; ++diagonal) {
    for (int i = 0; i <= diagonal; ++i) {
      const int row = diagonal % 2 == 0 ? diagonal - i : i;
      const int column = diagonal - row;
      if (row < kBlockSide && column < kBlockSide) places[next++] = PlaceInBlock(row, column);
    }
  }
  return places;
}();

uint64_t Packed(Step step) { return std::bit_cast<uint64_t>(step); }

// The steps of one symbol, for the codes that start with `ones` ones, which have been taken. An
// index must also hold the bit after the code, which is the value's sign. Returns how many are set.
int FillSingles(const HuffmanSpec& spec, bool is_dc, int ones, int width, Step* table) {
  Step* next = table;
  ForEachCode(spec, std::min(ones + width - 1, kMaxCodeBits), [&](int code, int bits, int meaning) {
    if (bits <= ones) return;
    bits -= ones;
    code -= ((1 << ones) - 1) << bits;
    if (code < 0) return;
    for (const bool positive : {false, true}) {
      const Symbol symbol = MakeSymbol(code, bits, meaning, is_dc, positive);
      const Step step = {.bits = symbol.bits,
                         .shift = static_cast<uint8_t>(64 - symbol.bits),
                         .first_advance = static_cast<uint8_t>(is_dc ? 0 : 1),
                         .advance = symbol.advance,
                         .bias = symbol.bias};
      next = std::fill_n(next, 1 << (width - 1 - bits), step);
    }
  });
  std::fill(next, table + (1 << width), Step());
  return static_cast<int>(next - table);
}

// The single steps for fewer bits: the table for n bits starts at 2^n. A step is known without the
// index's last bit if that bit makes no difference.
void FillNarrower(const Step* wider, int width, Step* narrower) {
  for (int count = 1 << (width - 1); count > 1; count /= 2) {
    for (int i = 0; i < count; ++i) {
      const uint64_t step = Packed(wider[2 * i]);
      narrower[count + i] = std::bit_cast<Step>(step == Packed(wider[2 * i + 1]) ? step : 0);
    }
    wider = narrower + count;
  }
}

// Adds a second symbol to each of the single steps that leaves room for one.
void AddSeconds(const HuffmanSpec& spec, int width, const Step* narrower, Step* table) {
  ForEachCode(spec, width - 1, [&](int code, int bits, int /*meaning*/) {
    const Step first = table[code << (width - bits)];
    if (first.bits == 0 || first.bits >= width || first.advance > kMaxFirstAdvance) return;
    const int count = 1 << (width - first.bits);
    // All fields are added at once. None carries into the next, and the bias is the highest.
    const uint64_t change = Packed({first.bits, 0, first.advance, first.advance}) -
                            Packed({.shift = first.bits, .first_advance = 1});
    const int value_bits = first.bits - bits;
    for (uint64_t symbol = code << value_bits; symbol < (code + 1) << value_bits; ++symbol) {
      Step* steps = table + symbol * count;
      const uint64_t alone = Packed(*steps);
      const uint64_t with_value =
          change + Packed({.first_value = static_cast<int16_t>(symbol + steps->bias)});
      const uint64_t as_bias = Packed({.bias = static_cast<uint16_t>(symbol)});
      for (int i = 0; i < count; ++i) {
        const Step second = narrower[count + i];
        const uint64_t both = Packed(second) + with_value - (as_bias << second.bits);
        steps[i] = std::bit_cast<Step>(second.bits == 0 ? alone : both);
      }
    }
  });
}

}  // namespace

void StepStates::Tables::Build(const Component& component, int width, Step* narrower) {
  FillSingles(component.dc, /*is_dc=*/true, 0, width, from_dc.data());
  const int covered = FillSingles(component.ac, /*is_dc=*/false, 0, width, near_end.data());
  FillNarrower(near_end.data(), width, narrower);

  leading_ones = std::countl_one(static_cast<uint32_t>(covered) << (32 - width));
  if (leading_ones > 0) {
    FillSingles(component.ac, /*is_dc=*/false, leading_ones, width, after_ones.data());
    // Both values are zeros for the next coefficient.
    const Step take_ones = {.bits = static_cast<uint8_t>(leading_ones),
                            .shift = static_cast<uint8_t>(64 - leading_ones),
                            .first_advance = 1,
                            .advance = kInLongCode,
                            .bias = static_cast<uint16_t>(1 - (1 << leading_ones))};
    std::fill_n(&near_end[covered], (1 << width) - covered, take_ones);
  }

  std::copy_n(near_end.data(), 1 << width, from_ac.data());
  AddSeconds(component.dc, width, narrower, from_dc.data());
  AddSeconds(component.ac, width, narrower, from_ac.data());
}

void StepStates::Build(const Frame& frame, const HuffmanTables& tables, size_t bytes) {
  const int width = std::clamp<int>(std::bit_width(bytes) / 2 + 2, 7, kMaxIndexBits);
  index_shift = 64 - width;
  for (int c = 0; c < frame.num_components && tables.Owner(c) == c; ++c) {
    tables_[c].Build(frame.components[c], width, narrower_.data());
  }
  for (int block = 0; block < frame.mcu_blocks(); ++block) {
    leading_ones[block] = tables_[tables.Owner(frame.ComponentOfBlock(block))].leading_ones;
  }
  if (const int layout = tables.LayoutOf(frame); std::exchange(layout_, layout) == layout) return;
  for (int block = 0; block < frame.mcu_blocks(); ++block) {
    const int component = frame.ComponentOfBlock(block);
    dc_tables[block] = &tables.dc(component);
    ac_tables[block] = &tables.ac(component);
    const Tables& own = tables_[tables.Owner(component)];
    const int first = block * kPerBlock;
    std::fill_n(&steps[first], kLast - kMaxFirstAdvance, own.from_ac.data());
    std::fill_n(&steps[first + kLast - kMaxFirstAdvance], kMaxFirstAdvance, own.near_end.data());
    std::fill_n(&steps[first + kInLongCode], kLast, own.after_ones.data());
    for (const int in_long_code : {0, 1}) {
      const int state = first + in_long_code * kInLongCode;
      std::iota(&origins[state], &origins[state + kLast], first);
      std::copy_n(&kPlaceOfZigzag[in_long_code], kLast, &places[state]);
      std::fill_n(&block_steps[state], kLast, 0);
    }
    const int next = (block + 1) % frame.mcu_blocks();
    start = first + kLast;
    std::fill_n(&steps[start], kInLongCode - kLast,
                tables_[tables.Owner(frame.ComponentOfBlock(next))].from_dc.data());
    std::fill_n(&origins[start], kInLongCode - kLast, next * kPerBlock);
    std::fill_n(&places[start], kInLongCode - kLast, kPlaceOfZigzag[kLast]);
    std::fill_n(&block_steps[start], kInLongCode - kLast, kBlockValues);
  }
}

}  // namespace ladle::baseline
