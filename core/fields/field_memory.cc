#include "core/fields/field_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"

namespace ladle {
namespace {

constexpr size_t kLargeBytes = 1 << 20;
constexpr size_t kMaxSpareBytes = 32 << 20;

class Spares {
 public:
  // Null if there is none of this size.
  uint8_t* Take(size_t bytes) {
    const absl::MutexLock lock(mu_);
    const auto found = std::ranges::find(blocks_, bytes, &Block::bytes);
    if (found == blocks_.end()) return nullptr;
    uint8_t* data = found->data;
    blocks_.erase(found);
    bytes_ -= bytes;
    return data;
  }

  void Keep(uint8_t* data, size_t bytes) {
    if (bytes > kMaxSpareBytes) {
      munmap(data, bytes);
      return;
    }
    ShrinkTo(kMaxSpareBytes - bytes);
    const absl::MutexLock lock(mu_);
    blocks_.push_back({data, bytes});
    bytes_ += bytes;
  }

  void ShrinkTo(size_t bytes) {
    const absl::MutexLock lock(mu_);
    for (; bytes_ > bytes; blocks_.erase(blocks_.begin())) {
      munmap(blocks_.front().data, blocks_.front().bytes);
      bytes_ -= blocks_.front().bytes;
    }
  }

 private:
  struct Block {
    uint8_t* data;
    size_t bytes;
  };

  absl::Mutex mu_;
  // Oldest first.
  std::vector<Block> blocks_ ABSL_GUARDED_BY(mu_);
  size_t bytes_ ABSL_GUARDED_BY(mu_) = 0;
};

Spares& TheSpares() {
  static absl::NoDestructor<Spares> spares;
  return *spares;
}

}  // namespace

uint8_t* MapMemory(size_t bytes) {
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  madvise(mapped, bytes, MADV_HUGEPAGE);
  return static_cast<uint8_t*>(mapped);
}

std::shared_ptr<uint8_t[]> NewElements(size_t bytes) {
  if (bytes < kLargeBytes) return std::shared_ptr<uint8_t[]>(new uint8_t[bytes]);
  uint8_t* spare = TheSpares().Take(bytes);
  return {spare != nullptr ? spare : MapMemory(bytes),
          [bytes](uint8_t* data) { TheSpares().Keep(data, bytes); }};
}

void FreeSpareElements() { TheSpares().ShrinkTo(0); }

}  // namespace ladle
