#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace ladle {

// A bit for each record, at first unset. Thread-safe, but it orders no other memory.
class RecordBits {
 public:
  explicit RecordBits(int64_t num_records) : words_(num_records / 64 + 1) {}

  bool Has(int64_t index) const {
    return (words_[index / 64].load(std::memory_order_relaxed) & BitOf(index)) != 0;
  }
  void Set(int64_t index) { words_[index / 64].fetch_or(BitOf(index), std::memory_order_relaxed); }
  void Unset(int64_t index) {
    words_[index / 64].fetch_and(~BitOf(index), std::memory_order_relaxed);
  }

 private:
  static uint64_t BitOf(int64_t index) { return uint64_t{1} << index % 64; }

  std::vector<std::atomic<uint64_t>> words_;
};

}  // namespace ladle
