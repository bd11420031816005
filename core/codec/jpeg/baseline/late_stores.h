// Lets lanes overlap on a processor whose loads wait for the addresses of all earlier stores.
//
// Many hosts set their processors up that way, against Spectre variant 4 (Speculative Store Bypass
// Disable). A lane learns where to store only at the end of its lookups, so the next lane could not
// start until then. There, each lane holds its stores back until its next turn. Elsewhere that
// would only be more work.

#pragma once

#include <array>
#include <cstdint>

namespace ladle::baseline {

// Measured once, since a virtual machine is not told. It changes the speed and never a byte.
bool LoadsWaitForStores();
// For tests. Call while nothing is being decoded.
void SetLoadsWaitForStores(bool wait);

// The coefficients of one lane's turn, numbered in their order. Each is stored at once.
struct PromptStores {
  static void Add(int /*number*/, int16_t* place, int16_t value) { *place = value; }
  static void MakeAll() {}
  static void MakeFirst(int /*count*/) {}
};

// The same, but they wait to be made.
class LateStores {
 public:
  void Add(int number, int16_t* place, int16_t value) {
    places_[number] = place;
    values_[number] = value;
  }

  // For the start of the next turn. All places are loaded first, or each would wait for a store.
  void MakeAll() const {
    int16_t* const first = places_[0];
    int16_t* const second = places_[1];
    int16_t* const third = places_[2];
    int16_t* const fourth = places_[3];
    *first = values_[0];
    *second = values_[1];
    *third = values_[2];
    *fourth = values_[3];
  }

  // For a turn that was cut short. It leaves nothing for MakeAll().
  void MakeFirst(int count) {
    for (int i = 0; i < count; ++i) *places_[i] = values_[i];
    places_.fill(&nowhere_);
  }

 private:
  // A turn takes two steps of two coefficients.
  static constexpr int kCount = 4;
  static inline thread_local int16_t nowhere_ = 0;

  std::array<int16_t*, kCount> places_ = {&nowhere_, &nowhere_, &nowhere_, &nowhere_};
  std::array<int16_t, kCount> values_ = {};
};

}  // namespace ladle::baseline
