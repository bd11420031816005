#pragma once

#include <cstddef>
#include <memory>
#include <new>

namespace ladle {

// Working memory, aligned to a cache line and reused from one image to the next.
template <typename T>
class Scratch {
 public:
  // Room for `count` unspecified values. Earlier pointers become invalid.
  T* Reset(size_t count) {
    const size_t needed = count * sizeof(T);
    // One huge photo must not keep its memory for as long as the server lives.
    if (needed > capacity_ || (capacity_ > kKeptBytes && needed < capacity_ / 4)) {
      memory_.reset();
      capacity_ = 0;
      memory_.reset(static_cast<T*>(operator new(needed, kAlignment)));
      capacity_ = needed;
    }
    return data();
  }

  T* data() const { return memory_.get(); }

 private:
  static constexpr size_t kKeptBytes = 8 << 20;
  static constexpr std::align_val_t kAlignment{64};

  struct Free {
    void operator()(T* memory) const { operator delete(memory, kAlignment); }
  };

  std::unique_ptr<T, Free> memory_;
  size_t capacity_ = 0;
};

}  // namespace ladle
