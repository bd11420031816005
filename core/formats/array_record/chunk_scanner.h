#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/data/shard_index.h"
#include "core/formats/array_record/chunk.h"

namespace ladle {

// Lists an ArrayRecord file's records from its chunks' headers, and skips their data. Each record's
// entry is that of its chunk: its header and data as they lie in the file, and the low half of the
// data's hash. footer.h lists them with far less reading, but without those hashes.
//
// The file ends with two chunks that look like any other chunk of records: the footer, which has a
// record for each chunk before it and one more, and the postscript, which says where the footer is.
// So a chunk with that many records is held back until the next one shows which it is.
class ChunkScanner final : public RecordScanner {
 public:
  std::string_view format() const override { return "array_record1"; }
  bool IsStart(std::string_view start) const override { return StartsWithRiegeliSignature(start); }
  absl::Status CheckStart(std::string_view start) const override;
  uint64_t wanted_offset() const override;
  size_t wanted_bytes() const override;
  absl::Status Feed(uint64_t offset, std::string_view bytes) override;
  absl::Status Finish(uint64_t shard_bytes) override;

 private:
  struct Chunk {
    ChunkHeader header;
    RecordEntry entry;
  };

  absl::Status TakeHeader();
  absl::Status EndChunk();
  absl::StatusOr<bool> IsPostscript() const;
  void AddEntries(const Chunk& chunk);

  // The chunk that is arriving. Its end and header are known once `partial_` holds the header.
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  Chunk chunk_;
  // Its first net bytes, and how many of them matter: the header, or all of a possible postscript.
  std::string partial_;
  size_t needed_ = kChunkHeaderBytes;

  // How many chunks have entries.
  uint64_t num_chunks_ = 0;
  std::optional<Chunk> possible_footer_;
  bool has_postscript_ = false;
};

}  // namespace ladle
