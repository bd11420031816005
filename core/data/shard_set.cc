#include "core/data/shard_set.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <set>

#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/shard_state.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/file_system.h"

namespace ladle {

void ShardSet::LoadShardsOf(std::span<const int64_t> indices) const {
  std::set<int> distinct;
  for (const int64_t index : indices) {
    if (const int shard = ShardOf(index); !IsLoaded(shard)) distinct.insert(shard);
  }
  const std::vector<int> missing(distinct.begin(), distinct.end());
  InParallel(std::ssize(missing), threads_, [&](int64_t i) {
    return Load(missing[i]);
  }).IgnoreError();
}

absl::StatusOr<uint64_t> ShardSet::FilesHashNow(const std::vector<std::string>& paths,
                                                const Storage& storage) {
  LADLE_ASSIGN_OR_RETURN(const ShardVersions versions, VersionsOf(paths, storage));
  return versions.hash;
}

uint64_t ShardSet::HashOfFact(int fact) const {
  std::vector<uint64_t> facts(summaries_.size());
  std::ranges::transform(summaries_, facts.begin(),
                         [fact](const Summary& shard) { return shard.traits.facts[fact]; });
  return HashOfEach(facts);
}

uint64_t ShardSet::HashOfEach(std::span<const uint64_t> by_shard) const {
  uint64_t hash = 0;
  for (size_t i = 0; i < summaries_.size(); ++i) {
    if (summaries_[i].records > 0) hash = Scramble(hash + by_shard[i]);
  }
  return hash;
}

std::vector<int> ShardSet::FirstOfEachKind() const {
  std::set<uint64_t> kinds;
  std::vector<int> firsts;
  for (int i = 0; i < std::ssize(summaries_); ++i) {
    if (kinds.insert(summaries_[i].traits.kind).second) firsts.push_back(i);
  }
  return firsts;
}

int ShardSet::ShardOf(int64_t index) const {
  return std::ranges::upper_bound(first_records_, index) - first_records_.begin() - 1;
}

const File& ShardSet::FileOf(int64_t index) const { return *shards_[ShardOf(index)].file; }

const RecordEntry& ShardSet::EntryOf(int64_t index) const {
  static constexpr RecordEntry kNone;
  const int shard = ShardOf(index);
  return Load(shard).ok() ? shards_[shard].entries[index - first_records_[shard]] : kNone;
}

Reader::Extent ShardSet::ExtentOf(int64_t index) const {
  const int shard = ShardOf(index);
  if (!Load(shard).ok()) return {shard};
  const RecordEntry& entry = shards_[shard].entries[index - first_records_[shard]];
  return {shard, entry.offset, entry.length + format_.framing_bytes, entry.digest()};
}

Reader::Location ShardSet::Locate(int64_t index) const {
  const int shard = ShardOf(index);
  const int64_t record = index - first_records_[shard];
  return {paths_[shard], record, IsLoaded(shard) ? shards_[shard].entries[record].offset : 0};
}

absl::StatusOr<std::string_view> ShardSet::ReadUnverified(int64_t index, ReadBuffer& buffer) const {
  const int shard = ShardOf(index);
  LADLE_RETURN_IF_ERROR(Load(shard));
  const RecordEntry& entry = shards_[shard].entries[index - first_records_[shard]];
  const absl::Span<char> bytes = buffer.Reset(entry.length + format_.framing_bytes);
  const absl::StatusOr<size_t> count = shards_[shard].file->ReadAt(entry.offset, bytes);
  if (!count.ok() && count.status() != FileChanged()) return count.status();
  if (!count.ok() || *count < bytes.size()) return Changed(index);
  return std::string_view(bytes.data(), bytes.size());
}

absl::StatusOr<std::string_view> ShardSet::ReadByCrc32c(int64_t index, ReadBuffer& buffer) const {
  LADLE_ASSIGN_OR_RETURN(const std::string_view bytes, ReadUnverified(index, buffer));
  if (crc32c::Crc32c(bytes.data(), bytes.size()) != EntryOf(index).checksum) return Changed(index);
  return bytes;
}

absl::Status ShardSet::Changed(int64_t index) const {
  const Shard& shard = shards_[ShardOf(index)];
  // On a file system with coarse times, the cached index could otherwise outlive a restart.
  storage_.cache.Remove(SummariesKey());
  if (shard.index_path.empty() || !shard.file->CheckUnchanged().ok()) {
    storage_.cache.Remove(shard.index_key);
    return FileChanged();
  }
  return absl::DataLossError(absl::StrCat("the shard has changed since `ladle pack` wrote ",
                                          shard.index_path,
                                          "; remove that file, and restart the server"));
}

absl::Status ShardSet::UnlessChanged(int64_t index, const absl::Status& fault) const {
  const absl::Status same = FileOf(index).CheckUnchanged();
  if (same == FileChanged()) return Changed(index);
  return same.ok() ? fault : same;
}

void ShardSet::Prefetch(int64_t index) const {
  const Reader::Extent extent = ExtentOf(index);
  // A length of 0 would mean all the rest of the file to the kernel.
  if (extent.bytes > 0) shards_[extent.container].file->Prefetch(extent.offset, extent.bytes);
}

bool ShardSet::KeepsFields() const {
  // A lone server scans its own disk sooner than it would write a copy.
  return format_.fields != nullptr &&
         (!storage_.cache.shared_folder().empty() || FileSystem::Of(paths_.at(0)).is_remote());
}

Cache::Key ShardSet::FieldsKey(int shard, uint64_t content) const {
  // An unread set may have to scan some shard after all, and Scan() should then find its fields.
  const std::string& format = is_unread() ? own_format_->name : format_.name;
  return {.kind = "fields2",
          .subject = absl::StrCat(AbsolutePath(paths_[shard]), "\n", format),
          .version = absl::StrCat(content)};
}

// Indexing a shard also makes its fields, so one claim serves for both.
std::string ShardSet::ClaimOf(int shard) const { return FieldsKey(shard, 0).subject; }

absl::StatusOr<std::string> ShardSet::GatherFields(int shard) const {
  LADLE_RETURN_IF_ERROR(Load(shard));
  const Shard& loaded = shards_[shard];
  FieldGatherer gatherer(format_.fields, format_.framing_bytes);
  for (BlockReader reader(*loaded.file); gatherer.end() < loaded.file->size();) {
    LADLE_ASSIGN_OR_RETURN(const std::string_view block, reader.Next());
    gatherer.Feed(gatherer.end(), block, loaded.entries);
  }
  return gatherer.Finish(loaded.entries);
}

absl::Status ShardSet::VisitFields(std::span<const int> shards, FieldsVisitor visit) const {
  if (is_unread()) {
    LADLE_ASSIGN_OR_RETURN(const ShardSet scanned, Scan());
    return scanned.VisitFields(shards, visit);
  }
  const auto claim_of = [&](int64_t place) { return ClaimOf(shards[place]); };
  const auto attempt = [&](int64_t place, MayRead may_read) -> absl::StatusOr<bool> {
    const int i = shards[place];
    const Cache::Key key = FieldsKey(i, summaries_[i].content);
    std::string fields = fields_.Load(key).value_or("");
    auto parts = SplitFields(fields, summaries_[i].records);
    if (!parts) {
      if (may_read == MayRead::kNo) return false;
      LADLE_ASSIGN_OR_RETURN(fields, At(paths_[i], GatherFields(i)));
      fields_.Store(key, fields);
      parts = SplitFields(fields, summaries_[i].records);
    }
    if (parts) LADLE_RETURN_IF_ERROR(visit(first_records_[i], *parts));
    return true;
  };
  return ShareWork(storage_, threads_, std::ssize(shards), claim_of, attempt);
}

}  // namespace ladle
