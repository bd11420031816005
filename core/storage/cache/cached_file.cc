#include "core/storage/cache/cached_file.h"

#include <algorithm>
#include <optional>

#include "absl/base/no_destructor.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/storage/cache/read_plan.h"
#include "core/storage/mounts.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

class CachedFile final : public File {
 public:
  CachedFile(std::shared_ptr<const File> slow, std::shared_ptr<BlockCache> blocks,
             std::shared_ptr<Fetcher> fetcher)
      : File(slow->info()),
        slow_(std::make_shared<SlowFile>(CachedIdOf(info_), OriginOf(path()), std::move(slow),
                                         std::move(blocks))),
        fetcher_(std::move(fetcher)) {
    slow_->blocks->AddFile(slow_->id, size());
  }
  ~CachedFile() override { slow_->blocks->RemoveFile(slow_->id, size()); }

  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> buffer) const override {
    const uint64_t end = EndOf(offset, buffer.size());
    for (uint64_t at = offset; at < end;) {
      const Piece piece = PieceAt(at, end);
      LADLE_RETURN_IF_ERROR(Read(piece, buffer.subspan(at - offset, piece.bytes)));
      at += piece.bytes;
    }
    return end - offset;
  }

  void Prefetch(uint64_t offset, size_t bytes) const override {
    const ReadOrder* order = ReadPlan::Collecting();
    if (order == nullptr) return;
    for (const uint64_t end = EndOf(offset, bytes); offset < end;) {
      const Piece piece = PieceAt(offset, end);
      offset += piece.bytes;
      if (slow_->blocks->Prefetch(piece.block, piece.skip(), piece.bytes)) continue;
      ReadPlan::Add({WantFor(piece, *order), fetcher_});
    }
  }

  absl::Status CheckUnchanged() const override { return slow_->file->CheckUnchanged(); }

 private:
  // What a read wants from one block.
  struct Piece {
    size_t skip() const { return offset % kBlockBytes; }

    Block block;
    uint64_t offset;
    size_t bytes;
  };

  uint64_t EndOf(uint64_t offset, size_t bytes) const {
    return offset >= size() ? offset : offset + std::min(bytes, size() - offset);
  }

  Piece PieceAt(uint64_t offset, uint64_t end) const {
    const uint64_t start = offset - offset % kBlockBytes;
    const Block block = BlockAt(slow_->id, start, std::min(kBlockBytes, size() - start));
    return {block, offset, std::min(end, start + block.bytes) - offset};
  }

  Want ExactlyThe(const Piece& piece) const { return {slow_, piece.offset, piece.bytes}; }

  Want WholeBlockOf(const Piece& piece, bool store) const {
    return {.from = slow_,
            .offset = piece.offset - piece.skip(),
            .bytes = piece.block.bytes,
            .store = store};
  }

  Want WantFor(const Piece& piece, const ReadOrder& order) const {
    BlockCache& blocks = *slow_->blocks;
    // Half is left for other pipelines, and for what is read ahead.
    if (blocks.HoldsEverything() || order.reuse_bytes < blocks.Room() / 2 ||
        (order.is_scattered && blocks.IsInPartThatFits(piece.block))) {
      Want want = WholeBlockOf(piece, /*store=*/true);
      want.hold = order.is_imminent;
      return want;
    }
    if (order.ranks == 1) return ExactlyThe(piece);
    Want want = WholeBlockOf(piece, /*store=*/false);
    want.rank = order.rank;
    want.ranks = order.ranks;
    want.own_bytes = piece.bytes;
    return want;
  }

  absl::Status Read(const Piece& piece, absl::Span<char> out) const {
    std::optional<ReadScope> own;
    ReadScope* scope = ReadScope::Current();
    if (scope == nullptr) scope = &own.emplace(ReadScope::Mode::kWaiting);
    const PlannedRead* read = scope->Find(slow_->id, piece.offset, piece.bytes);
    // A fetch may have left its bytes in the cache. If they are gone from there, they are fetched
    // again, this time to be held.
    for (bool first = read == nullptr;; first = false) {
      if (read != nullptr) {
        LADLE_RETURN_IF_ERROR(scope->Await(*read));
        LADLE_RETURN_IF_ERROR(read->fetch->status());
        if (const std::string_view bytes = read->fetch->bytes(); !bytes.empty()) {
          bytes.copy(out.data(), out.size(), piece.offset - read->want.offset);
          return absl::OkStatus();
        }
      }
      if (slow_->blocks->Load(piece.block, piece.skip(), out)) return absl::OkStatus();
      const bool fits = slow_->blocks->HoldsEverything();
      const bool whole = first && (scope->mode() == ReadScope::Mode::kInOrder ||
                                   (scope->mode() == ReadScope::Mode::kWaiting && fits));
      read = &scope->AddExtra({whole ? WholeBlockOf(piece, fits) : ExactlyThe(piece), fetcher_});
    }
  }

  const std::shared_ptr<const SlowFile> slow_;
  const std::shared_ptr<Fetcher> fetcher_;
};

}  // namespace

uint64_t CachedIdOf(const FileInfo& file) {
  return Hash(absl::StrCat(AbsolutePath(file.path), "\n", file.version));
}

std::shared_ptr<const File> Cached(std::shared_ptr<const File> slow, const Storage& storage) {
  return std::make_shared<CachedFile>(std::move(slow), storage.cache.blocks(), storage.fetcher);
}

std::shared_ptr<const File> Fetched(std::shared_ptr<const File> slow, const Storage& storage) {
  static const absl::NoDestructor<Cache> kNoCache("");
  return std::make_shared<CachedFile>(std::move(slow), kNoCache->blocks(), storage.fetcher);
}

std::shared_ptr<const File> ReadyForPlans(std::shared_ptr<const File> stored,
                                          const Storage& storage) {
  if (IsBucketPath(stored->path())) return Cached(std::move(stored), storage);
  return IsOnSlowMount(stored->path()) ? Fetched(std::move(stored), storage) : stored;
}

Block BlockOf(const FileInfo& file, uint64_t offset, size_t bytes) {
  return BlockAt(CachedIdOf(file), offset, bytes);
}

BlockReader::BlockReader(const File& file)
    : file_(file),
      ahead_(std::make_unique<Lookahead>(
          (file.size() + kBlockBytes - 1) / kBlockBytes, 1,
          [&file](int64_t block) { file.Prefetch(block * kBlockBytes, kBlockBytes); })) {}

BlockReader::~BlockReader() = default;

absl::StatusOr<std::string_view> BlockReader::Next() {
  const ReadScope scope = ahead_->For(static_cast<int64_t>(offset_ / kBlockBytes));
  buffer_.resize(std::min(kBlockBytes, file_.size() - offset_));
  LADLE_ASSIGN_OR_RETURN(const size_t count, file_.ReadAt(offset_, absl::MakeSpan(buffer_)));
  if (count < buffer_.size()) return FileChanged();
  offset_ += count;
  return buffer_;
}

}  // namespace ladle
