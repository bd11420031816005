#include "core/codec/jpeg/baseline/late_stores.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <numeric>

namespace ladle::baseline {
namespace {

using Clock = std::chrono::steady_clock;

// Each round is a chain of lookups and a store. The rounds overlap unless loads wait for the store.
template <bool kStoresWhereChainEnds>
Clock::duration TimeChains() {
  constexpr int kRounds = 2048;
  constexpr int kPlaces = 256;
  std::array<volatile uint8_t, kPlaces> next;
  [[maybe_unused]] std::array<volatile uint8_t, kPlaces> stored;
  std::iota(next.begin(), next.end(), 0);
  const Clock::time_point start = Clock::now();
  for (int round = 0; round < kRounds; ++round) {
    const uint8_t first = round % kPlaces;
    const uint8_t last = next[next[next[next[first]]]];
    stored[kStoresWhereChainEnds ? last : first] = last;
  }
  return Clock::now() - start;
}

bool MeasureWhetherLoadsWait() {
  // The best of several is one that nothing interrupted. Waiting takes over three times as long.
  constexpr int kTries = 8;
  Clock::duration dependent = Clock::duration::max();
  Clock::duration independent = dependent;
  for (int i = 0; i < kTries; ++i) {
    dependent = std::min(dependent, TimeChains<true>());
    independent = std::min(independent, TimeChains<false>());
  }
  return dependent > 2 * independent;
}

bool& Answer() {
  static bool wait = MeasureWhetherLoadsWait();
  return wait;
}

}  // namespace

bool LoadsWaitForStores() { return Answer(); }

void SetLoadsWaitForStores(bool wait) { Answer() = wait; }

}  // namespace ladle::baseline
