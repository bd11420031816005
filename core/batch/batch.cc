#include "core/batch/batch.h"

#include <sys/mman.h>

#include <new>

namespace ladle {

BatchMemory::BatchMemory(size_t bytes) : bytes_(bytes) {
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  madvise(mapped, bytes, MADV_HUGEPAGE);
  data_ = static_cast<uint8_t*>(mapped);
}

BatchMemory::~BatchMemory() { munmap(data_, bytes_); }

}  // namespace ladle
