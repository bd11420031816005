// How a tar's files make WebDataset's samples. A file's name up to its first dot is a key, and the
// rest is a field. A sample is a run of files with one key.
//
// A sample's entry spans from its first header to the end of its last file. Its checksum is the sum
// of a CRC-32C of each file's name and content, so it does not depend on the tar's dialect, times
// or owners. Saved runs hold these checksums.

#pragma once

#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "core/data/shard_set.h"

namespace ladle {

struct TarSample {
  struct Member {
    // In lower case.
    std::string field;
    std::string_view content;
  };

  std::string key;
  absl::InlinedVector<Member, 4> members;
};

// A tar has no checksums of its own, so indexing reads all of it.
ShardFormat TarFormat(const Storage& storage);

// Reads a sample into `buffer`, and verifies that it is what was indexed.
absl::StatusOr<TarSample> ReadTarSample(const ShardSet& shards, int64_t index, ReadBuffer& buffer);

// The sample of which the format made `fields`. It points into those.
TarSample ParseTarFields(std::string_view fields);

}  // namespace ladle
