// Tells whether any of a dataset's shards has changed, without opening one.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/storage/listing.h"
#include "core/storage/storage.h"

namespace ladle {

struct ShardVersions {
  std::vector<FileInfo> files;
  // Of the paths and versions, in order.
  uint64_t hash = 0;
  uint64_t total_bytes = 0;
};

using FolderLister =
    absl::FunctionRef<absl::StatusOr<std::vector<FolderEntry>>(const std::string& folder)>;

// Lists a bucket's folder where that takes fewer requests. Errors name the file.
absl::StatusOr<ShardVersions> VersionsOf(const std::vector<std::string>& paths,
                                         const Storage& storage, FolderLister list = ListFolder);

// A Manifest::hash_by_method of the files' whole content, made of the checksums that their bucket
// keeps. Empty if it keeps none that could be made again from a copy. Downloads nothing.
absl::StatusOr<std::string> HashOfKeptChecksums(const ShardVersions& versions);
// The same by any method of checksums.h. Unless their bucket has those, the files are read, in
// turns with other processes, and their checksums are cached.
absl::StatusOr<std::string> HashOfFiles(const ShardVersions& versions, std::string_view method,
                                        const Storage& storage);
// Of a hash that a plan holds. Empty if it names none.
std::string_view MethodOf(std::string_view hash);

// How many of these shards to work on at once.
int ThreadsFor(const std::vector<std::string>& paths, const Storage& storage);

}  // namespace ladle
