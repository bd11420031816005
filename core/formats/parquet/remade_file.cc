#include "core/formats/parquet/remade_file.h"

#include <algorithm>
#include <mutex>

#include "core/base/status.h"
#include "core/storage/cache/cached_file.h"

namespace ladle {
namespace {

// Parts beyond this size are made one at a time, or each fetching thread would hold one.
constexpr uint64_t kLargeBytes = 8 << 20;

// Lies behind Cached().
class RemadeFile final : public File {
 public:
  RemadeFile(std::shared_ptr<const File> stored, std::string_view what, Parts parts, Cache cache)
      : File(RemadeInfo(stored->info(), what, parts.starts.back())),
        stored_(std::move(stored)),
        parts_(std::move(parts)),
        cache_(std::move(cache)) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> out) const override {
    BlockCache& blocks = *cache_.blocks();
    const uint64_t block_start = offset - offset % kBlockBytes;
    const Block block = BlockOf(info_, block_start, std::min(kBlockBytes, size() - block_start));
    const uint64_t block_end = block_start + block.bytes;
    const bool keep = parts_.always_keep || blocks.HoldsEverything();
    const std::vector<uint64_t>& starts = parts_.starts;
    const auto first = std::ranges::upper_bound(starts, keep ? block_start : offset) - 1;
    const auto last =
        std::ranges::lower_bound(starts, std::max(keep ? block_end : 0, offset + out.size()));

    static std::mutex large;
    std::unique_lock lock(large, std::defer_lock);
    if (*last - *first > kLargeBytes) {
      lock.lock();
      // The thread before may have made the same part.
      if (offset + out.size() <= block_end && blocks.Load(block, offset - block_start, out)) {
        return out.size();
      }
    }
    // What is stored under this version of the file must come from it.
    if (keep) LADLE_RETURN_IF_ERROR(CheckUnchanged());

    uint64_t at = *first;
    BlockWriter writer(info_, at, cache_);
    const auto take = [&](std::string_view bytes) {
      const uint64_t from = std::max(at, offset);
      const uint64_t to = std::min(at + bytes.size(), offset + out.size());
      if (from < to) bytes.copy(&out[from - offset], to - from, from - at);
      if (keep) writer.Append(bytes);
      at += bytes.size();
    };
    for (auto part = first; part != last; ++part) {
      LADLE_RETURN_IF_ERROR(parts_.make(part - starts.begin(), take));
      if (at != part[1]) return FileChanged();
    }
    if (at == size()) writer.Finish();
    return out.size();
  }

  absl::Status CheckUnchanged() const override { return stored_->CheckUnchanged(); }

 private:
  const std::shared_ptr<const File> stored_;
  const Parts parts_;
  const Cache cache_;
};

}  // namespace

void BlockWriter::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t in_block = offset_ % kBlockBytes;
    const std::string_view piece = bytes.substr(0, kBlockBytes - in_block);
    // A block whose start lies before the stretch is passed over.
    if (block_.size() == in_block) block_ += piece;
    bytes.remove_prefix(piece.size());
    offset_ += piece.size();
    if (block_.size() == kBlockBytes) Finish();
  }
}

void BlockWriter::Finish() {
  if (block_.empty()) return;
  blocks_->Store(BlockOf(file_, offset_ - block_.size(), block_.size()), block_);
  block_.clear();
}

FileInfo RemadeInfo(const FileInfo& stored, std::string_view what, uint64_t size) {
  FileInfo info = stored;
  info.size = size;
  absl::StrAppend(&info.version, " ", what);
  return info;
}

std::shared_ptr<const File> Remade(std::shared_ptr<const File> stored, std::string_view what,
                                   Parts parts, const Storage& storage) {
  return Cached(
      std::make_shared<RemadeFile>(std::move(stored), what, std::move(parts), storage.cache),
      storage);
}

}  // namespace ladle
