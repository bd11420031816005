// Lists the records of an ArrayRecord file from its footer, which spares downloading it.
//
// The footer says where each chunk lies, but has no hashes. Those are in the chunks' own headers,
// each of which takes a request, so only a sample of them goes into the file's hashes.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/data/shard_set.h"
#include "core/formats/array_record/chunk.h"

namespace ladle {

// For a file whose records each have a chunk to themselves. Saved runs depend on both.
struct SampledHashes {
  // Of where each chunk lies, and of the data of the first and the last.
  uint64_t identity = 0;
  // Of that, and of the data of a sample of the others.
  uint64_t records = 0;
};

// How many chunks of each of a dataset's files are sampled.
size_t ChunksToSample(size_t num_files);

// Looks at each entry's offset, and at the checksums of the sample.
SampledHashes HashSample(std::span<const RecordEntry> entries, size_t sample_size);

struct ListedChunks {
  // Each reaches to the next chunk, padding included. Only those of the sample have checksums.
  std::vector<RecordEntry> entries;
  Cache::Key index_key;
};

// Takes the list from the cache, or reads and stores it. It has no entries if the file has to be
// scanned instead: if it has groups, or anything seems wrong with it, which a scan will name.
absl::StatusOr<ListedChunks> ListByFooter(const StoredShard& shard, size_t sample_size,
                                          const Storage& storage);

// Where the footer starts, if `data` is that of a postscript. Faults in the data are BadRecord().
absl::StatusOr<std::optional<uint64_t>> FooterOffsetIn(const ChunkHeader& header,
                                                       std::string_view data);
// Whether a chunk that starts a block may be the postscript.
bool MayBePostscript(const ChunkHeader& header);

}  // namespace ladle
