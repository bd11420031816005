// The decompressed pages of one column, one after another, as a file.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/data/shard_set.h"
#include "core/formats/parquet/library.h"

namespace ladle {

// The least of a page that can be read by itself. Cached indexes hold these as they lie in memory.
struct PagePiece {
  // Any other codec is libparquet's number, and means a whole page.
  static constexpr int64_t kPlain = -1;
  static constexpr int64_t kSnappy = -2;

  bool is_whole_page() const { return codec >= 0; }
  uint64_t end() const { return offset + bytes; }

  uint64_t offset = 0;
  uint64_t stored_offset = 0;
  uint32_t bytes = 0;
  uint32_t stored_bytes = 0;
  int64_t codec = kPlain;
};
using PagePieces = std::vector<PagePiece>;

// Returns where the page's content starts among the pieces.
uint64_t AppendPage(const ParquetPage& page, PagePieces& pieces);

// The piece that holds `offset`, or the last one. There must be some.
const PagePiece& PieceAt(std::span<const PagePiece> pieces, uint64_t offset);

// Plain and Snappy pieces are read from the shard each time. If there are whole pages, they are
// decompressed into the cache. Without pieces, this is the shard itself.
std::shared_ptr<const File> OpenPages(const StoredShard& shard, std::string_view key,
                                      const Kept<PagePiece>& pieces, const Storage& storage);

}  // namespace ladle
