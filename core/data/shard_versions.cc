#include "core/data/shard_versions.h"

#include <algorithm>
#include <map>

#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/storage/file_system.h"

namespace ladle {
namespace {

// Requests spend their time waiting.
constexpr int kMinBucketThreads = 32;

bool IsRemote(const std::string& path) { return FileSystem::Of(path).is_remote(); }

struct Version {
  uint64_t hash = 0;
  uint64_t bytes = 0;
  bool is_known = false;
};

Version VersionOf(const std::string& path, std::string_view version, uint64_t bytes) {
  return {Hash(absl::StrCat(AbsolutePath(path), "\n", version)), bytes, true};
}

// What a listing leaves open, or cannot tell for want of a right, is asked for shard by shard.
void TakeFromListings(const std::vector<std::string>& paths, std::vector<Version>& versions) {
  std::map<std::string_view, std::vector<size_t>> by_folder;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (IsRemote(paths[i])) by_folder[FolderOf(paths[i])].push_back(i);
  }
  for (const auto& [folder, shards] : by_folder) {
    if (shards.size() <= kMinBucketThreads) continue;
    const auto entries = ListFolder(std::string(folder)).value_or(std::vector<FolderEntry>());
    for (const size_t i : shards) {
      const std::string_view name = NameOf(paths[i]);
      const auto entry = std::ranges::lower_bound(entries, name, std::less(), &FolderEntry::name);
      if (entry == entries.end() || entry->name != name || entry->version.empty()) continue;
      versions[i] = VersionOf(paths[i], entry->version, entry->size);
    }
  }
}

}  // namespace

int ThreadsFor(const std::vector<std::string>& paths, const Storage& storage) {
  return std::max(storage.index_threads,
                  std::ranges::any_of(paths, IsRemote) ? kMinBucketThreads : 1);
}

absl::StatusOr<ShardVersions> VersionsOf(const std::vector<std::string>& paths,
                                         const Storage& storage) {
  std::vector<Version> versions(paths.size());
  TakeFromListings(paths, versions);
  LADLE_RETURN_IF_ERROR(
      InParallel(std::ssize(paths), ThreadsFor(paths, storage), [&](int64_t i) -> absl::Status {
        if (versions[i].is_known) return absl::OkStatus();
        LADLE_ASSIGN_OR_RETURN(const FileInfo file, At(paths[i], StatFile(paths[i])));
        versions[i] = VersionOf(paths[i], file.version, file.size);
        return absl::OkStatus();
      }));
  ShardVersions all;
  for (const Version& version : versions) {
    all.hash = Scramble(all.hash + version.hash);
    all.total_bytes += version.bytes;
  }
  return all;
}

}  // namespace ladle
