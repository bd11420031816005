#include "core/storage/cache/block_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/storage/local_file.h"

namespace ladle {
namespace {

// A block's file is its content, then a checksum of each page. Records have checksums too, but
// failing those would make a sound record look bad, and `on_error: skip` would change the batch.
constexpr size_t kPageBytes = 8 << 10;
using Checksums = std::array<uint64_t, kBlockBytes / kPageBytes>;

// `content` starts at page `first`. Returns the checksums' bytes.
std::string_view SumPages(Block block, size_t first, std::string_view content, Checksums& sums) {
  size_t count = 0;
  for (; count * kPageBytes < content.size(); ++count) {
    const std::string_view page = content.substr(count * kPageBytes, kPageBytes);
    sums[count] = Hash(page) ^ (block.id + first + count);
  }
  return {reinterpret_cast<const char*>(sums.data()), count * sizeof(uint64_t)};
}

int OpenBlock(const std::string& path) {
  return path.empty() ? -1 : open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

}  // namespace

Block BlockAt(uint64_t file, uint64_t offset, size_t bytes) {
  return {Scramble(Scramble(file + offset) + bytes), bytes};
}

std::string BlockCache::PathOf(Block block) const {
  if (space_->folder().empty()) return "";
  return absl::StrCat(space_->folder().native(), "/", HashAsText(block.id), ".block1");
}

bool BlockCache::Load(Block block, size_t skip, absl::Span<char> out) const {
  const std::string path = PathOf(block);
  const int number = OpenBlock(path);
  if (number < 0) return false;
  const absl::Cleanup closer = [number] { close(number); };

  const size_t first = skip / kPageBytes;
  const size_t pages = (skip + out.size() + kPageBytes - 1) / kPageBytes - first;
  const size_t bytes = std::min(pages * kPageBytes, block.bytes - first * kPageBytes);
  const size_t sum_bytes = pages * sizeof(uint64_t);
  thread_local std::string buffer;
  if (buffer.size() < bytes + sum_bytes) buffer.resize(bytes + sum_bytes);
  Checksums sums;
  if (ReadFully(number, first * kPageBytes, {buffer.data(), bytes}).value_or(0) != bytes ||
      ReadFully(number, block.bytes + first * sizeof(uint64_t), {&buffer[bytes], sum_bytes})
              .value_or(0) != sum_bytes ||
      SumPages(block, first, {buffer.data(), bytes}, sums) !=
          std::string_view(&buffer[bytes], sum_bytes)) {
    unlink(path.c_str());
    return false;
  }
  std::memcpy(out.data(), &buffer[skip % kPageBytes], out.size());

  struct stat info = {};
  if (fstat(number, &info) == 0 &&
      absl::Now() - absl::TimeFromTimespec(info.st_mtim) > CacheSpace::kMarkEvery) {
    MarkUsed(path);
  }
  return true;
}

bool BlockCache::Prefetch(Block block, size_t skip, size_t bytes) const {
  const int number = OpenBlock(PathOf(block));
  if (number < 0) return false;
  posix_fadvise(number, skip / kPageBytes * kPageBytes, bytes + 2 * kPageBytes,
                POSIX_FADV_WILLNEED);
  posix_fadvise(number, block.bytes, sizeof(Checksums), POSIX_FADV_WILLNEED);
  close(number);
  return true;
}

bool BlockCache::Store(Block block, std::string_view content) const {
  Checksums sums;
  const std::string_view trailer = SumPages(block, 0, content, sums);
  const absl::Status status = space_->Spend(content.size() + trailer.size(), Priority::kBlock, [&] {
    space_->MakeFolder();
    // It is a copy of data that others on this machine may have no right to.
    return ReplaceFile(PathOf(block), {content, trailer}, Readers::kOwner);
  });
  if (!status.ok()) {
    LOG_EVERY_N_SEC(WARNING, 600) << "cannot write to the cache in " << space_->folder().string()
                                  << ": " << status.message() << "; reading will be slower for it";
  }
  return status.ok();
}

void BlockCache::AddFile(uint64_t file, uint64_t bytes) {
  const absl::MutexLock lock(mu_);
  if (++times_open_[file] == 1) open_bytes_ += bytes;
}

void BlockCache::RemoveFile(uint64_t file, uint64_t bytes) {
  const absl::MutexLock lock(mu_);
  if (--times_open_[file] > 0) return;
  times_open_.erase(file);
  open_bytes_ -= bytes;
}

bool BlockCache::HoldsEverything(uint64_t more_bytes) {
  const uint64_t room = space_->RoomForBlocks();
  const absl::MutexLock lock(mu_);
  return room > 0 && open_bytes_ + more_bytes <= room;
}

// Blocks that drove each other out would each be fetched for a single record, so the part is fixed,
// and leaves room for chance and for what others store.
bool BlockCache::IsInPartThatFits(Block block) {
  const uint64_t room = Room() / 4 * 3;
  const absl::MutexLock lock(mu_);
  return room >= block.bytes && block.id % std::max<uint64_t>(open_bytes_, 1) < room;
}

}  // namespace ladle
