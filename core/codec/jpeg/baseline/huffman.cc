#include "core/codec/jpeg/baseline/huffman.h"

#include <algorithm>

namespace ladle::baseline {

bool HuffmanTable::Build(const HuffmanSpec& spec, bool is_dc) {
  int num_codes = 0;
  for (int bits = 1, code = 0; bits <= kMaxCodeBits; ++bits, code *= 2) {
    meaning_offset_[bits] = num_codes - code;
    num_codes += spec.counts[bits - 1];
    code += spec.counts[bits - 1];
    end_code_[bits] = code;
    // The code of all ones is reserved.
    if (code >= 1 << bits) return false;
  }
  if (num_codes > spec.meanings.size()) return false;
  meanings_ = spec.meanings.first(num_codes);
  is_dc_ = is_dc;
  if (is_dc && std::ranges::any_of(meanings_, [](int meaning) { return meaning > 15; })) {
    return false;
  }

  // An index must also hold the bit after the code, which is the value's sign.
  Symbol* next = short_.data();
  ForEachCode(spec, kIndexBits - 1, [&](int code, int bits, int meaning) {
    for (const bool positive : {false, true}) {
      next = std::fill_n(next, 1 << (kIndexBits - 1 - bits),
                         MakeSymbol(code, bits, meaning, is_dc, positive));
    }
  });
  std::fill(next, short_.data() + short_.size(), Symbol());
  return true;
}

Symbol HuffmanTable::FindLong(uint64_t window) const {
  // A short code gets here only if its meaning is not allowed.
  if (window >> (65 - kIndexBits) < end_code_[kIndexBits - 1]) return {};
  // Counting the lengths that are too short takes no branch that could be mispredicted.
  int bits = kIndexBits;
#pragma GCC unroll 9
  for (int length = kIndexBits; length <= kMaxCodeBits; ++length) {
    bits += window >> (64 - length) >= end_code_[length] ? 1 : 0;
  }
  if (bits > kMaxCodeBits) return {};
  const int code = static_cast<int>(window >> (64 - bits));
  return MakeSymbol(code, bits, meanings_[code + meaning_offset_[bits]], is_dc_,
                    /*positive=*/(window << bits) >> 63 != 0);
}

void SkipTable::Build(const Component& component, int index_bits) {
  index_bits_ = index_bits;
  for (int width = 1; width <= index_bits; ++width) {
    Fill(component.ac, /*is_dc=*/false, width, &from_ac_[1 << width]);
  }
  Fill(component.dc, /*is_dc=*/true, index_bits, from_dc_.data());
}

void SkipTable::Fill(const HuffmanSpec& spec, bool is_dc, int width, Skip* next) const {
  const Skip none = {.advance = static_cast<uint8_t>(width == index_bits_ ? kBlockValues : 0)};
  Skip* const end = next + (1 << width);
  ForEachCode(spec, width, [&](int code, int bits, int meaning) {
    const Symbol symbol = MakeSymbol(code, bits, meaning, is_dc, /*positive=*/true);
    const int count = 1 << (width - bits);
    if (symbol.bits == 0 || symbol.bits > kMaxBits) {
      std::fill_n(next, count, none);
    } else if (symbol.advance == Symbol::kEndOfBlock) {
      std::fill_n(next, count, Skip{symbol.bits, Skip::kEndsBlock});
    } else if (symbol.bits >= width) {
      std::fill_n(next, count, Skip{symbol.bits, symbol.advance});
    } else {
      // What follows is the same for each value.
      const int rest_count = 1 << (width - symbol.bits);
      for (int i = 0; i < rest_count; ++i) {
        Skip rest = from_ac_[rest_count + i];
        if (rest.advance % Skip::kEndsBlock + symbol.advance >= kBlockValues) rest = {};
        next[i] = {static_cast<uint8_t>(symbol.bits + rest.bits),
                   static_cast<uint8_t>(symbol.advance + rest.advance)};
      }
      for (int done = rest_count; done < count; done *= 2) std::copy_n(next, done, next + done);
    }
    next += count;
  });
  std::fill(next, end, none);
}

bool HuffmanTables::Build(const Frame& frame) {
  const Component& cb = frame.components[1];
  const Component& cr = frame.components[2];
  chroma_shares_ =
      cb.dc.counts.data() == cr.dc.counts.data() && cb.ac.counts.data() == cr.ac.counts.data();
  for (int c = 0; c < frame.num_components && Owner(c) == c; ++c) {
    if (!dc_[c].Build(frame.components[c].dc, /*is_dc=*/true) ||
        !ac_[c].Build(frame.components[c].ac, /*is_dc=*/false)) {
      return false;
    }
  }
  return true;
}

}  // namespace ladle::baseline
