#include "core/formats/parquet/page_file.h"

#include <algorithm>
#include <span>

#include "core/base/status.h"
#include "core/formats/parquet/remade_file.h"
#include "core/formats/parquet/snappy_pieces.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

// `stored` has kSnappyHeadroom before it. These same bytes decompressed when they were indexed.
absl::Status Unpack(const PagePiece& piece, char* stored, char* out) {
  if (piece.codec == PagePiece::kPlain) {
    std::copy_n(stored, piece.bytes, out);
    return absl::OkStatus();
  }
  if (piece.codec == PagePiece::kSnappy) {
    return DecompressPiece(stored, piece.stored_bytes, out, piece.bytes) ? absl::OkStatus()
                                                                         : FileChanged();
  }
  LADLE_ASSIGN_OR_RETURN(ParquetLibrary* const library, ParquetLibrary::Get());
  const absl::Status status =
      library->Decompress(piece.codec, {stored, piece.stored_bytes}, {out, piece.bytes});
  return absl::IsDataLoss(status) ? FileChanged() : status;
}

// Reads within one page, as a value always lies. No piece is a whole compressed page.
class PieceFile final : public File {
 public:
  PieceFile(std::shared_ptr<const File> stored, std::string_view key, Kept<PagePiece> pieces)
      : File(RemadeInfo(stored->info(), key, pieces.back().end())),
        stored_(std::move(stored)),
        pieces_(std::move(pieces)) {}

  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> out) const override {
    if (out.empty()) return 0;
    const auto [pieces, start, bytes] = Find(offset, out.size());
    if (pieces[0].codec == PagePiece::kPlain) return stored_->ReadAt(start, out);

    thread_local ReadBuffer compressed;
    thread_local ReadBuffer edge;
    const absl::Span<char> stored =
        compressed.Reset(kSnappyHeadroom + bytes).subspan(kSnappyHeadroom);
    LADLE_RETURN_IF_ERROR(ReadExactly(*stored_, start, stored));
    for (const PagePiece& piece : pieces) {
      const uint64_t from = std::max(offset, piece.offset);
      const uint64_t count = std::min(offset + out.size(), piece.end()) - from;
      char* const wanted = &out[from - offset];
      char* const whole = count == piece.bytes ? wanted : edge.Reset(piece.bytes).data();
      LADLE_RETURN_IF_ERROR(Unpack(piece, &stored[piece.stored_offset - start], whole));
      if (whole != wanted) std::copy_n(whole + (from - piece.offset), count, wanted);
    }
    return out.size();
  }

  void Prefetch(uint64_t offset, size_t bytes) const override {
    if (bytes == 0) return;
    // Ranks that share a block let go of it once their ranges add up to it, so none may overlap.
    if (const ReadOrder* order = ReadPlan::Collecting(); order != nullptr && order->ranks > 1) {
      const uint64_t start = AboutWhereStored(offset, offset);
      const uint64_t end = AboutWhereStored(offset + bytes - 1, offset + bytes);
      stored_->Prefetch(start, std::max<uint64_t>(end - start, 1));
      return;
    }
    const Stretch stretch = Find(offset, bytes);
    stored_->Prefetch(stretch.stored_offset, stretch.stored_bytes);
  }

  absl::Status CheckUnchanged() const override { return stored_->CheckUnchanged(); }

 private:
  struct Stretch {
    std::span<const PagePiece> pieces;
    uint64_t stored_offset;
    size_t stored_bytes;
  };

  // As if the piece that holds the byte `within` were compressed evenly.
  uint64_t AboutWhereStored(uint64_t within, uint64_t offset) const {
    const PagePiece& piece = PieceAt(pieces_, within);
    return piece.stored_offset + (offset - piece.offset) * piece.stored_bytes / piece.bytes;
  }

  Stretch Find(uint64_t offset, size_t bytes) const {
    const PagePiece& first = PieceAt(pieces_, offset);
    if (first.codec == PagePiece::kPlain) {
      return {{&first, 1}, first.stored_offset + (offset - first.offset), bytes};
    }
    const PagePiece& last = PieceAt(pieces_, offset + bytes - 1);
    return {{&first, &last + 1},
            first.stored_offset,
            last.stored_offset + last.stored_bytes - first.stored_offset};
  }

  const std::shared_ptr<const File> stored_;
  const Kept<PagePiece> pieces_;
};

}  // namespace

uint64_t AppendPage(const ParquetPage& page, PagePieces& pieces) {
  const uint64_t start = pieces.empty() ? 0 : pieces.back().end();
  if (page.content.empty()) return start;
  const bool is_plain = page.content.data() == page.stored.data();
  const std::vector<SnappyPiece> split =
      page.is_snappy && !is_plain ? SplitSnappy(page.stored) : std::vector<SnappyPiece>();
  if (split.empty()) {
    pieces.push_back({start, page.stored_offset, static_cast<uint32_t>(page.content.size()),
                      static_cast<uint32_t>(page.stored.size()),
                      is_plain ? PagePiece::kPlain : page.codec});
  }
  for (uint64_t at = start; const SnappyPiece& piece : split) {
    pieces.push_back({at, page.stored_offset + piece.stored_offset, piece.bytes, piece.stored_bytes,
                      PagePiece::kSnappy});
    at += piece.bytes;
  }
  return start;
}

const PagePiece& PieceAt(std::span<const PagePiece> pieces, uint64_t offset) {
  return *std::prev(std::ranges::upper_bound(pieces, offset, {}, &PagePiece::offset));
}

std::shared_ptr<const File> OpenPages(const StoredShard& shard, std::string_view key,
                                      const Kept<PagePiece>& pieces, const Storage& storage) {
  if (pieces.empty()) return shard.cached;
  const std::string what = absl::StrCat("pages of ", key);
  if (std::ranges::none_of(pieces, &PagePiece::is_whole_page)) {
    return std::make_shared<PieceFile>(shard.cached, what, pieces);
  }
  Parts parts;
  for (const PagePiece& piece : pieces) parts.starts.push_back(piece.offset);
  parts.starts.push_back(pieces.back().end());
  // Only what the pages decompress to is worth a place in the cache.
  parts.make = [file = shard.direct, pieces](size_t part, auto take) -> absl::Status {
    const PagePiece& piece = pieces[part];
    std::string room(kSnappyHeadroom + piece.stored_bytes + piece.bytes, '\0');
    char* const stored = &room[kSnappyHeadroom];
    char* const content = stored + piece.stored_bytes;
    LADLE_RETURN_IF_ERROR(ReadExactly(*file, piece.stored_offset, {stored, piece.stored_bytes}));
    LADLE_RETURN_IF_ERROR(Unpack(piece, stored, content));
    take({content, piece.bytes});
    return absl::OkStatus();
  };
  return Remade(shard.direct, what, std::move(parts), storage);
}

}  // namespace ladle
