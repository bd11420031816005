// Lists the records of an ArrayRecord file from its footer, which spares downloading it.
//
// The footer says where each chunk lies, but has no hashes. Those are in the chunks' own headers,
// so only the bucket's checksum of the whole file can stand for its records.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/data/shard_set.h"
#include "core/formats/array_record/chunk.h"

namespace ladle {

// Takes the list from the cache, or reads and stores it. Each entry reaches to the next chunk,
// padding included, and its checksum stands only for its place and the file's version. There are no
// entries if the file has to be scanned instead: if it has groups, or anything seems wrong with it,
// which a scan will name.
absl::StatusOr<IndexedShard> ListByFooter(const StoredShard& shard);

// Where the footer starts, if `data` is that of a postscript. Faults in the data are BadRecord().
absl::StatusOr<std::optional<uint64_t>> FooterOffsetIn(const ChunkHeader& header,
                                                       std::string_view data);
// Whether a chunk that starts a block may be the postscript.
bool MayBePostscript(const ChunkHeader& header);

}  // namespace ladle
