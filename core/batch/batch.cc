#include "core/batch/batch.h"

#include <sys/mman.h>

#include <atomic>
#include <new>

namespace ladle {
namespace {

std::atomic<int64_t> total_bytes = 0;

}  // namespace

BatchMemory::BatchMemory(size_t bytes) : bytes_(bytes) {
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  madvise(mapped, bytes, MADV_HUGEPAGE);
  data_ = static_cast<uint8_t*>(mapped);
  total_bytes += bytes;
}

BatchMemory::~BatchMemory() {
  munmap(data_, bytes_);
  total_bytes -= bytes_;
}

int64_t BatchMemory::TotalBytes() { return total_bytes; }

}  // namespace ladle
