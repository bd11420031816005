#include "core/data/index_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/log/log.h"
#include "core/storage/local_file.h"

namespace ladle {
namespace {

// Two million records' entries.
constexpr uint64_t kHeapBytes = 32 << 20;
// A process may have only some 65,000 mappings, so each serves many shards.
constexpr uint64_t kWindowBytes = 256 << 20;

uint64_t RoundUp(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

// NFS has no O_TMPFILE.
int OpenNamelessFile(const std::string& folder) {
  std::string path = folder + "/.index-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  return descriptor;
}

}  // namespace

IndexMemory::~IndexMemory() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::shared_ptr<const void> IndexMemory::Copy(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  {
    const absl::MutexLock lock(mu_);
    if (heap_bytes_ + bytes.size() > kHeapBytes && !folder_.empty()) {
      if (auto mapped = CopyToFile(bytes)) return mapped;
      LOG_EVERY_N_SEC(WARNING, 600)
          << "cannot write to the cache in " << folder_ << "; indexes will take more memory for it";
    }
    heap_bytes_ += bytes.size();
  }
  const std::shared_ptr<std::byte[]> copy(new std::byte[bytes.size()]);  // NOLINT(*-c-arrays)
  std::ranges::copy(bytes, copy.get());
  return copy;
}

std::shared_ptr<const void> IndexMemory::CopyToFile(std::span<const std::byte> bytes) {
  if (descriptor_ < 0) descriptor_ = OpenNamelessFile(folder_);
  if (descriptor_ < 0) return nullptr;
  if (end_ + bytes.size() > window_end_) {
    const uint64_t size = RoundUp(bytes.size(), kWindowBytes);
    void* const start = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor_, window_end_);
    if (start == MAP_FAILED) return nullptr;
    madvise(start, size, MADV_RANDOM);
    window_.reset(static_cast<std::byte*>(start), [size](std::byte* at) { munmap(at, size); });
    end_ = window_start_ = window_end_;
    window_end_ += size;
  }
  // A write through the mapping would learn of a full disk by a signal.
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!WriteFully(descriptor_, end_, text).ok()) return nullptr;
  const std::byte* const start = window_.get() + (end_ - window_start_);
  end_ += RoundUp(bytes.size(), alignof(std::max_align_t));
  return {window_, start};
}

}  // namespace ladle
