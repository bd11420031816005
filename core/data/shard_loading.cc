// How a ShardSet is opened, and how it loads a shard.

#include <algorithm>
#include <optional>

#include "absl/log/log.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/shard_state.h"
#include "core/storage/bucket/object_store.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/file_system.h"

namespace ladle {
namespace {

// A set below both of these loads all its shards in a moment, and has no summaries stored.
constexpr size_t kManyShards = 32;
constexpr uint64_t kManyBytes = uint64_t{4} << 30;

constexpr std::string_view kAcceptCutOff = "set accept_cut_off_shards to use";

static_assert(std::has_unique_object_representations_v<ShardSet::Summary>);

bool IsLarge(size_t shards, uint64_t bytes) { return shards >= kManyShards || bytes >= kManyBytes; }

std::vector<std::string> PathsOf(const ShardVersions& versions) {
  std::vector<std::string> paths(versions.files.size());
  std::ranges::transform(versions.files, paths.begin(), &FileInfo::path);
  return paths;
}

ShardSet::Summary SummaryOf(const IndexedShard& shard) {
  const bool uses_blocks = shard.is_unpacked || FileSystem::Of(shard.file->path()).is_remote();
  ShardSet::Summary summary = {.records = std::ssize(shard.entries),
                               .bytes = shard.bytes.value_or(shard.file->size()),
                               .needs_cache = shard.needs_cache ? 1U : 0U,
                               .uses_blocks = uses_blocks ? 1U : 0U,
                               .traits = shard.traits};
  for (const RecordEntry& entry : shard.entries) {
    summary.content = Scramble(summary.content + entry.digest());
  }
  summary.identity = shard.identity.value_or(summary.content);
  return summary;
}

std::string Loss(const IndexedShard& shard, size_t framing_bytes, std::string_view remedy) {
  const size_t sound = shard.entries.size();
  const uint64_t end =
      sound == 0 ? 0 : shard.entries.back().offset + shard.entries.back().length + framing_bytes;
  return absl::StrCat("record ", sound, ", byte ", end, ": ", shard.damage.message(), "; ", remedy,
                      " the ", sound, sound == 1 ? " record" : " records", " before it");
}

}  // namespace

absl::Status NotIndexed() { return absl::AbortedError("not indexed yet"); }

ShardSet::ShardSet(const ShardVersions& versions, ShardFormat format, const Storage& storage)
    : format_(std::move(format)),
      storage_(storage),
      indexes_(versions.files.size() > kMaxLocalIndexes ? SharedIfAny(storage.cache)
                                                        : storage.cache),
      fields_(SharedIfAny(storage.cache)),
      memory_(std::make_unique<IndexMemory>(storage.cache.folder())),
      paths_(PathsOf(versions)),
      threads_(ThreadsFor(paths_, storage)),
      total_bytes_(versions.total_bytes),
      summaries_(paths_.size()),
      shards_(paths_.size()) {
  manifest_.files_hash = versions.hash;
  for (size_t i = 0; i < paths_.size(); ++i) {
    shards_[i].stored_bytes = versions.files[i].size;
    if (IsBucketPath(paths_[i])) shards_[i].version = versions.files[i].version;
  }
  if (IsLarge(paths_.size(), total_bytes_) && !storage.cache.folder().empty()) {
    storage.cache.space()->MakeFolder();
  }
}

ShardSet::ShardSet(ShardSet&&) noexcept = default;
ShardSet& ShardSet::operator=(ShardSet&&) noexcept = default;
ShardSet::~ShardSet() = default;

absl::StatusOr<ShardSet> ShardSet::Open(const std::vector<std::string>& paths,
                                        const ShardFormat& format, const Storage& storage,
                                        OnShardDamage on_damage) {
  LADLE_ASSIGN_OR_RETURN(const ShardVersions versions, VersionsOf(paths, storage));
  return Open(versions, format, storage, on_damage, nullptr);
}

absl::StatusOr<ShardSet> ShardSet::Open(const ShardVersions& versions, const ShardFormat& format,
                                        const Storage& storage, OnShardDamage on_damage,
                                        const Shortcut* shortcut) {
  if (shortcut != nullptr) {
    LADLE_ASSIGN_OR_RETURN(std::optional<ShardSet> set,
                           OpenBy(*shortcut, versions, format, storage));
    if (set) return *std::move(set);
  }
  ShardSet set(versions, format, storage);
  LADLE_RETURN_IF_ERROR(set.Summarize(on_damage));
  LADLE_RETURN_IF_ERROR(set.FillManifest());
  return set;
}

absl::StatusOr<std::optional<ShardSet>> ShardSet::OpenBy(const Shortcut& shortcut,
                                                         const ShardVersions& versions,
                                                         const ShardFormat& format,
                                                         const Storage& storage) {
  LADLE_ASSIGN_OR_RETURN(std::string hash, HashOfKeptChecksums(versions));
  if (hash.empty()) return std::nullopt;
  ShardSet set(versions, shortcut.format.value_or(format), storage);
  if (shortcut.format || !shortcut.counts.empty()) set.own_format_ = format;
  if (shortcut.counts.empty()) {
    LADLE_RETURN_IF_ERROR(set.Summarize(OnShardDamage::kFail));
  } else {
    LADLE_ASSIGN_OR_RETURN(const bool are_likely, set.TakeCounts(shortcut));
    if (!are_likely) return std::nullopt;
  }
  if (set.is_unread()) {
    set.manifest_.records_hash = Hash(hash);
    // These still show which shards are copies of each other.
    for (size_t i = 0; const FileInfo& file : versions.files) {
      set.summaries_[i++].identity = Hash(file.checksum) + file.size;
    }
  }
  set.manifest_.hash_by_method = std::move(hash);
  LADLE_RETURN_IF_ERROR(set.FillManifest());
  return set;
}

absl::Status ShardSet::Summarize(OnShardDamage on_damage) {
  const bool is_large = IsLarge(paths_.size(), total_bytes_);
  bool is_summarized = is_large && LoadSummaries();
  for (const int shard : is_summarized ? FirstOfEachKind() : std::vector<int>()) {
    // If the summaries are wrong after all, or a shard is unreadable, indexing settles it.
    is_summarized = is_summarized && Load(shard).ok();
  }
  if (is_summarized) return absl::OkStatus();
  LADLE_RETURN_IF_ERROR(IndexAll(on_damage));
  // A damaged shard is scanned at each start, so that its loss is reported each time.
  if (is_large && losses_.empty()) {
    const std::vector<uint64_t> hashes = {manifest_.records_hash, checksums_hash_};
    storage_.cache.Store(SummariesKey(),
                         absl::StrCat(BytesOfItems(hashes), BytesOfItems(summaries_)));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> ShardSet::TakeCounts(const Shortcut& shortcut) {
  counted_by_ = shortcut.counted_by;
  for (size_t i = 0; const int64_t records : shortcut.counts) {
    const uint64_t bytes = shards_[i].stored_bytes;
    if ((records == 0) != (bytes == 0) || records < 0 ||
        static_cast<uint64_t>(records) > bytes / format_.framing_bytes) {
      return false;
    }
    summaries_[i++] = {.records = records, .bytes = bytes, .uses_blocks = 1};
  }
  ExpectFiles();
  // The schema needs this one anyway. How the cache has to hold compressed shards is settled only
  // by indexing them all.
  const absl::Status first = Load(0);
  if (absl::IsUnavailable(first)) return At(paths_[0], first);
  return first.ok() && shards_[0].file->size() == shards_[0].stored_bytes;
}

absl::StatusOr<ShardVersions> ShardSet::SameVersions() const {
  LADLE_ASSIGN_OR_RETURN(ShardVersions versions, VersionsOf(paths_, storage_));
  if (versions.hash == manifest_.files_hash) return versions;
  return At(paths_.size() == 1 ? paths_[0] : paths_[0] + " or another shard", FileChanged());
}

absl::StatusOr<std::string> ShardSet::HashOfFilesBy(std::string_view method) const {
  LADLE_ASSIGN_OR_RETURN(const ShardVersions versions, SameVersions());
  return HashOfFiles(versions, method, storage_);
}

absl::StatusOr<ShardSet> ShardSet::Scan() const {
  LADLE_ASSIGN_OR_RETURN(const ShardVersions versions, SameVersions());
  LADLE_ASSIGN_OR_RETURN(ShardSet scanned, Open(versions, own_format_.value_or(format_), storage_,
                                                OnShardDamage::kFail, nullptr));
  for (int i = 0; i < std::ssize(paths_); ++i) {
    LADLE_RETURN_IF_ERROR(At(paths_[i], CheckCount(i, scanned.summaries_[i].records)));
  }
  return scanned;
}

absl::StatusOr<std::vector<uint64_t>> ShardSet::Identities() const {
  if (is_unread()) {
    LADLE_ASSIGN_OR_RETURN(const ShardSet scanned, Scan());
    return scanned.Identities();
  }
  std::vector<uint64_t> identities(summaries_.size());
  std::ranges::transform(summaries_, identities.begin(), &Summary::identity);
  return identities;
}

Cache::Key ShardSet::SummariesKey() const {
  return {.kind = "index1",
          .subject = absl::StrCat("summaries1\n", format_.name, "\n", paths_.size(), "\n",
                                  AbsolutePath(paths_.front()), "\n", AbsolutePath(paths_.back())),
          .version = absl::StrCat(manifest_.files_hash)};
}

bool ShardSet::LoadSummaries() {
  const std::string stored = storage_.cache.Load(SummariesKey()).value_or("");
  if (stored.size() != 2 * sizeof(uint64_t) + paths_.size() * sizeof(Summary)) return false;
  std::string_view rest = stored;
  const std::vector<uint64_t> hashes = TakeItems<uint64_t>(rest, 2);
  manifest_.records_hash = hashes[0];
  checksums_hash_ = hashes[1];
  summaries_ = TakeItems<Summary>(rest, paths_.size());
  ExpectFiles();
  return true;
}

void ShardSet::ExpectFiles() {
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (summaries_[i].uses_blocks == 0) continue;
    const uint64_t bytes = summaries_[i].bytes;
    // An object that two sets have open or expect then counts once.
    const uint64_t id = bytes == shards_[i].stored_bytes
                            ? CachedIdOf({paths_[i], bytes, shards_[i].version})
                            : Scramble(Hash(paths_[i]) + bytes);
    shards_[i].expected = std::make_unique<ExpectedFile>(storage_.cache.blocks(), id, bytes);
  }
}

absl::Status ShardSet::IndexAll(OnShardDamage on_damage) {
  // Until all are open, the cache has to know how much is coming.
  for (size_t i = 0; i < paths_.size(); ++i) {
    summaries_[i] = {.bytes = shards_[i].stored_bytes,
                     .uses_blocks = IsBucketPath(paths_[i]) && !IsLoaded(i) ? 1U : 0U};
  }
  ExpectFiles();
  losses_.resize(paths_.size());
  const auto claim_of = [&](int64_t i) { return ClaimOf(i); };
  const auto attempt = [&](int64_t i, MayRead may_read) -> absl::StatusOr<bool> {
    absl::StatusOr<IndexedShard> shard = Index(i, may_read);
    if (shard.status() == NotIndexed()) return false;
    LADLE_RETURN_IF_ERROR(At(paths_[i], shard.status()));
    if (!shard->damage.ok()) {
      if (on_damage == OnShardDamage::kFail) {
        return absl::DataLossError(
            absl::StrCat(paths_[i], ", ", Loss(*shard, format_.framing_bytes, kAcceptCutOff)));
      }
      losses_[i] = absl::StrCat(paths_[i], ", ", Loss(*shard, format_.framing_bytes, "using only"));
    }
    summaries_[i] = SummaryOf(*shard);
    Keep(i, *std::move(shard));
    shards_[i].loading.MarkDone();
    return true;
  };
  LADLE_RETURN_IF_ERROR(ShareWork(storage_, threads_, std::ssize(paths_), claim_of, attempt));
  std::erase(losses_, "");
  losses_.shrink_to_fit();

  // Each hash is one chain through all the records, so it cannot be made of the shards' own.
  uint64_t records = 0;
  uint64_t checksums = 0;
  for (const Shard& shard : shards_) {
    for (const RecordEntry& entry : shard.entries) {
      records = Scramble(records + entry.digest());
      // The 1 makes records whose checksum is 0 count.
      checksums = Scramble(checksums + entry.checksum + 1);
    }
  }
  manifest_.records_hash = records;
  checksums_hash_ = checksums;
  return absl::OkStatus();
}

absl::Status ShardSet::FillManifest() {
  for (size_t i = 0; const Summary& summary : summaries_) {
    const std::string& path = paths_[i++];
    if (summary.needs_cache != 0 && !storage_.cache.blocks()->HoldsEverything()) {
      return absl::DataLossError(absl::StrCat(
          path,
          ": compressed as one piece, so it can be read only through a cache that holds "
          "all the data; raise --cache-bytes, or unpack it or compress it again with gzip"));
    }
    LOG_IF(WARNING, summary.records == 0) << path << " is empty";
    first_records_.push_back(manifest_.num_records);
    manifest_.num_records += manifest_.shard_sizes.emplace_back(summary.records);
    manifest_.containers.push_back({AbsolutePath(path), summary.bytes});
  }
  return absl::OkStatus();
}

absl::StatusOr<IndexedShard> ShardSet::Index(int shard, MayRead may_read) const {
  const std::string& path = paths_[shard];
  LADLE_ASSIGN_OR_RETURN(
      const auto file, IsBucketPath(path)
                           ? OpenObject({path, shards_[shard].stored_bytes, shards_[shard].version})
                           : FileSystem::Of(path).Open(path, storage_));
  FieldGatherer gatherer(format_.fields, format_.framing_bytes);
  const StoredShard stored = {file,     ReadyForPlans(file, storage_),      indexes_, *memory_,
                              may_read, KeepsFields() ? &gatherer : nullptr};
  LADLE_ASSIGN_OR_RETURN(IndexedShard indexed, format_.index(shard, stored, total_bytes_));
  if (indexed.damage.ok() && gatherer.end() > 0 && gatherer.end() == indexed.file->size()) {
    fields_.Store(FieldsKey(shard, SummaryOf(indexed).content), gatherer.Finish(indexed.entries));
  }
  return indexed;
}

void ShardSet::Keep(int shard, IndexedShard indexed) const {
  Shard& kept = shards_[shard];
  kept.entries = memory_->Keep(indexed.entries);
  kept.file = std::move(indexed.file);
  // Removing an entry takes no version.
  kept.index_key = {indexed.index_key.kind, indexed.index_key.subject, ""};
  kept.index_path = std::move(indexed.index_path);
  kept.expected.reset();
}

bool ShardSet::IsLoaded(int shard) const { return shards_[shard].loading.done(); }

absl::Status ShardSet::Load(int shard) const {
  if (IsLoaded(shard)) return absl::OkStatus();
  return shards_[shard].loading.Run(paths_[shard], [this, shard] {
    const absl::Status status = counted_by_.empty() ? LoadSummarized(shard) : LoadCounted(shard);
    // The fault is not in any one record, so it must not be skipped as one.
    return IsBadRecord(status) ? FileChanged() : status;
  });
}

absl::Status ShardSet::LoadSummarized(int shard) const {
  LADLE_ASSIGN_OR_RETURN(IndexedShard indexed, Index(shard, MayRead::kYes));
  const Summary found = SummaryOf(indexed);
  const Summary& expected = summaries_[shard];
  if (found.records != expected.records || found.content != expected.content ||
      found.traits.kind != expected.traits.kind ||
      found.traits.facts[0] != expected.traits.facts[0]) {
    storage_.cache.Remove(SummariesKey());
    return FileChanged();
  }
  Keep(shard, std::move(indexed));
  return absl::OkStatus();
}

// Nobody may have read the shard yet, and then the replicas that want it should do so only once.
absl::Status ShardSet::LoadCounted(int shard) const {
  absl::StatusOr<IndexedShard> indexed = Index(shard, MayRead::kNo);
  if (indexed.status() == NotIndexed()) {
    const auto attempt = [&](int64_t, MayRead may_read) -> absl::StatusOr<bool> {
      indexed = Index(shard, may_read);
      return indexed.status() != NotIndexed();
    };
    const auto claim_of = [&](int64_t) { return ClaimOf(shard); };
    LADLE_RETURN_IF_ERROR(ShareWork(storage_, /*threads=*/1, /*count=*/1, claim_of, attempt));
  }
  LADLE_RETURN_IF_ERROR(indexed.status());
  if (!indexed->damage.ok()) {
    return absl::DataLossError("the shard is damaged at " +
                               Loss(*indexed, format_.framing_bytes, kAcceptCutOff));
  }
  LADLE_RETURN_IF_ERROR(CheckCount(shard, std::ssize(indexed->entries)));
  Keep(shard, *std::move(indexed));
  return absl::OkStatus();
}

absl::Status ShardSet::CheckCount(int shard, int64_t found) const {
  if (found == summaries_[shard].records) return absl::OkStatus();
  const std::string counter = counted_by_.empty() ? "its own list" : counted_by_;
  return absl::DataLossError(absl::StrCat("the shard has ", found, " records, but ", counter,
                                          " says ", summaries_[shard].records,
                                          "; restore whichever is wrong, and restart the server"));
}

}  // namespace ladle
