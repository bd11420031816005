// The chunks of a Riegeli file, which is what an ArrayRecord file is. Each is a header and data,
// which for a chunk of records is their sizes and then their values, both perhaps compressed.
//
// A block header of 24 bytes interrupts the chunks at every 64 KiB. It serves only to find a chunk
// again after damage. A "net" offset or size leaves those headers out.

#pragma once

#include <cstdint>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/data/reader.h"

namespace ladle {

inline constexpr uint64_t kRiegeliBlockBytes = 64 << 10;
inline constexpr uint64_t kBlockHeaderBytes = 24;
inline constexpr uint64_t kChunkHeaderBytes = 40;

// `offset` must not lie inside a block header, but may be where one starts.
uint64_t NetOffsetOf(uint64_t offset);
// Where the byte with this net offset lies in the file.
uint64_t OffsetOfNet(uint64_t net_offset);
// Closes the gaps in bytes that were read from `offset`, and returns what is left of them.
std::string_view RemoveBlockHeaders(uint64_t offset, absl::Span<char> bytes);

// Whether the bytes start as every Riegeli file does.
bool StartsWithRiegeliSignature(std::string_view bytes);

struct ChunkHeader {
  static constexpr char kRecords = 'r';
  static constexpr char kTransposedRecords = 't';

  // Of the chunk that starts `bytes`. Fails with BadRecord() unless it has the right hash.
  static absl::StatusOr<ChunkHeader> Parse(std::string_view bytes);

  uint64_t data_bytes = 0;
  uint64_t data_hash = 0;
  char type = 0;
  uint64_t num_records = 0;
  uint64_t decoded_bytes = 0;
};

struct ChunkRecords {
  absl::InlinedVector<uint32_t, 1> sizes;
  // The records, one after another.
  std::string_view values;
  // If not, the values are the last bytes of the chunk's data as they are.
  bool is_compressed = false;
};

// Verifies a chunk's data and puts its values in `buffer`. Faults in the data are BadRecord().
absl::StatusOr<ChunkRecords> DecodeChunk(const ChunkHeader& header, std::string_view data,
                                         ReadBuffer& buffer);

}  // namespace ladle
