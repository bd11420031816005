#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/data/index_memory.h"
#include "core/data/reader.h"
#include "core/data/record_entry.h"
#include "core/data/shard_fields.h"
#include "core/data/shard_versions.h"
#include "core/data/shared_work.h"

namespace ladle {

// A shard's bytes as they are stored, and what indexing it may use.
struct StoredShard {
  // For a local file, the two are one.
  std::shared_ptr<const File> direct;
  std::shared_ptr<const File> cached;
  // Where its index is looked for and stored.
  const Cache& indexes;
  // For those of the format's own lists that grow with the records.
  IndexMemory& memory;
  // With kNo, an index that would have to be built is NotIndexed().
  MayRead may_read = MayRead::kYes;
  // If set, it is given the bytes that building an index goes through.
  FieldGatherer* gatherer = nullptr;
};

absl::Status NotIndexed();

// What a format has to know of every shard when a dataset is opened.
struct ShardTraits {
  // The same for shards that describe their records alike. The first of each kind is always loaded.
  uint64_t kind = 0;
  // The format's own. The first must be the same whenever the same records are indexed.
  std::array<uint64_t, 5> facts = {};
};

struct IndexedShard {
  // What the entries' offsets refer to: the shard itself, or its content once it is decompressed.
  std::shared_ptr<const File> file;
  std::vector<RecordEntry> entries = {};
  // Where the index is cached, so that it can be removed if it turns out to be stale.
  Cache::Key index_key = {};
  // Why no record can be found after the last entry, though the shard goes on or should.
  absl::Status damage = {};
  // Whether reaching a record takes so much decompression that all the data must stay in the cache.
  bool needs_cache = false;
  // Whether `file` goes through the block cache even if the shard is local.
  bool is_unpacked = false;
  // The file beside the shard that the entries were taken from, if any.
  std::string index_path = {};
  ShardTraits traits = {};
  // For a format that need not read all of a shard to open it, these replace the Summary's own.
  std::optional<uint64_t> bytes = {};
  std::optional<uint64_t> identity = {};
};

// What a ShardSet has to know of a format. The set keeps it, so it must own all that it refers to.
struct ShardFormat {
  // Stands for the format, and for any setting that its indexes depend on.
  std::string name = {};
  // What each record takes besides its entry's `length`.
  size_t framing_bytes = 0;
  // Is called for several shards at once, and again for one that failed. `dataset_bytes` is the
  // stored size of all the shards. Errors do not name the shard.
  std::function<absl::StatusOr<IndexedShard>(int number, const StoredShard&,
                                             uint64_t dataset_bytes)>
      index;
  // Null for a format that reads a record's fields without its image anyway.
  FieldsOfRecord fields = nullptr;
};

// How a format opens shards in a bucket without reading their records. It is taken only if the
// bucket's checksums can stand for those. With neither a format nor counts, the shards are indexed
// as ever, which suits a format whose own index leaves records unread.
struct Shortcut {
  // Indexes a shard in place of the format's own. Its entries need not tell the records' content.
  std::optional<ShardFormat> format = {};
  // The records in each shard, which is then indexed only when it is first needed.
  std::vector<int64_t> counts = {};
  // The name of the file that gives those.
  std::string counted_by = {};
};

// What to do with a shard that is cut off, or whose framing is lost, after its start.
enum class OnShardDamage { kFail, kKeepStart };

// The stored bytes of the records of several shards, numbered from 0. Thread-safe. Errors of
// reading do not name the place.
//
// A shard is *loaded* once it is open and its index is at hand, and then stays so. The first Open()
// of a large set loads every shard, and stores a *summary* of each along with the set's hashes.
// While no shard's version changes, a later Open() takes just that, and a shard is loaded by the
// first call that needs one of its entries. It must then agree with its summary.
//
// A set that was opened by a Shortcut has a `hash_by_method`. It is *unread* if its summaries do
// not tell the records' content either. The few calls that need that open a second set, by Scan().
class ShardSet {
 public:
  // Stored summaries are these, exactly as they lie in memory.
  struct Summary {
    int64_t records = 0;
    // The size of its IndexedShard::file.
    uint64_t bytes = 0;
    // Of its entries' digests.
    uint64_t content = 0;
    // Tells it from other shards, wherever it lies. `part` depends on it, so it can never change.
    // It is `content` unless the format states it.
    uint64_t identity = 0;
    uint32_t needs_cache = 0;
    uint32_t uses_blocks = 0;
    ShardTraits traits = {};
  };

  static absl::StatusOr<ShardSet> Open(const std::vector<std::string>& paths,
                                       const ShardFormat& format, const Storage& storage,
                                       OnShardDamage on_damage = OnShardDamage::kFail);
  // `shortcut` may be null.
  static absl::StatusOr<ShardSet> Open(const ShardVersions& versions, const ShardFormat& format,
                                       const Storage& storage, OnShardDamage on_damage,
                                       const Shortcut* shortcut);
  ShardSet(ShardSet&&) noexcept;
  ShardSet& operator=(ShardSet&&) noexcept;
  ~ShardSet();

  // Its `records_hash` depends on neither the files' names nor where the shards end.
  const Manifest& manifest() const { return manifest_; }
  // A `records_hash` for formats whose entries' lengths depend on where or how a record is stored.
  uint64_t HashOfChecksums() const { return checksums_hash_; }
  // A `records_hash` for formats that state one for each shard, as this one of its facts.
  uint64_t HashOfFact(int fact) const;
  uint64_t HashOfEach(std::span<const uint64_t> by_shard) const;
  // The `files_hash` that Open() would find now.
  static absl::StatusOr<uint64_t> FilesHashNow(const std::vector<std::string>& paths,
                                               const Storage& storage);
  // The `hash_by_method` that a bucket's checksums by that method would give. May read everything.
  absl::StatusOr<std::string> HashOfFilesBy(std::string_view method) const;

  bool is_unread() const { return own_format_.has_value(); }
  // For an unread set: the same shards, with each one's index built or found.
  absl::StatusOr<ShardSet> Scan() const;
  // Each shard's Summary::identity, as it is wherever the shard lies. Scans an unread set.
  absl::StatusOr<std::vector<uint64_t>> Identities() const;

  // Where and why each shard of which only the start was kept ends.
  const std::vector<std::string>& losses() const { return losses_; }

  // These go by a shard's place among the paths, and load nothing.
  const std::vector<std::string>& paths() const { return paths_; }
  const std::vector<Summary>& summaries() const { return summaries_; }
  std::vector<int> FirstOfEachKind() const;
  int ShardOf(int64_t index) const;
  int64_t FirstRecordOf(int shard) const { return first_records_[shard]; }
  bool IsLoaded(int shard) const;

  // May wait for a bucket, unless the shard is loaded.
  absl::Status Load(int shard) const;
  // Loads these records' shards side by side. A failure comes up again in the read.
  void LoadShardsOf(std::span<const int64_t> indices) const;

  // The record's bytes with their framing, in `buffer`. The caller has to verify them.
  absl::StatusOr<std::string_view> ReadUnverified(int64_t index, ReadBuffer& buffer) const;
  // For formats without checksums, whose entries hold the CRC-32C that indexing found.
  absl::StatusOr<std::string_view> ReadByCrc32c(int64_t index, ReadBuffer& buffer) const;
  // The error for a record that is not what its entry describes. Drops the cached index.
  absl::Status Changed(int64_t index) const;
  // For a record that fails its own checksum: `fault`, unless its shard is being overwritten. Such
  // a record is not bad, and skipping it would change the batch.
  absl::Status UnlessChanged(int64_t index, const absl::Status& fault) const;
  void Prefetch(int64_t index) const;

  // The shard must be loaded.
  const File& FileOf(int64_t index) const;
  // These two load the shard. If that fails, they describe no bytes.
  const RecordEntry& EntryOf(int64_t index) const;
  // Its `container` is the shard's place among the paths.
  Reader::Extent ExtentOf(int64_t index) const;
  // Loads nothing, so it has the byte offset only once the record's shard has been read from.
  Reader::Location Locate(int64_t index) const;

  // Whether scans should go by the shards' fields, which shard_fields.h explains.
  bool KeepsFields() const;
  // Gives `visit` the fields of these shards' records, from several threads. Those that are not yet
  // stored are made, in turns with other processes.
  using FieldsVisitor =
      absl::FunctionRef<absl::Status(int64_t first_record, std::span<const std::string_view>)>;
  absl::Status VisitFields(std::span<const int> shards, FieldsVisitor visit) const;

 private:
  struct Shard;

  ShardSet(const ShardVersions& versions, ShardFormat format, const Storage& storage);

  // Nothing if the shards do not allow it.
  static absl::StatusOr<std::optional<ShardSet>> OpenBy(const Shortcut& shortcut,
                                                        const ShardVersions& versions,
                                                        const ShardFormat& format,
                                                        const Storage& storage);
  // Fails unless they are still those that the set was opened with.
  absl::StatusOr<ShardVersions> SameVersions() const;
  absl::Status Summarize(OnShardDamage on_damage);
  // False if the counts are plainly wrong.
  absl::StatusOr<bool> TakeCounts(const Shortcut& shortcut);
  void ExpectFiles();

  absl::StatusOr<IndexedShard> Index(int shard, MayRead may_read) const;
  void Keep(int shard, IndexedShard indexed) const;
  absl::Status LoadSummarized(int shard) const;
  absl::Status LoadCounted(int shard) const;
  absl::Status CheckCount(int shard, int64_t found) const;
  absl::Status IndexAll(OnShardDamage on_damage);
  Cache::Key SummariesKey() const;
  bool LoadSummaries();
  absl::Status FillManifest();
  Cache::Key FieldsKey(int shard, uint64_t content) const;
  absl::StatusOr<std::string> GatherFields(int shard) const;
  std::string ClaimOf(int shard) const;

  ShardFormat format_;
  // What Scan() goes by. Set only in an unread set.
  std::optional<ShardFormat> own_format_;
  // Empty unless the summaries were made from Shortcut::counts.
  std::string counted_by_;
  Storage storage_;
  // Where what is kept for each shard goes.
  Cache indexes_;
  Cache fields_;
  std::unique_ptr<IndexMemory> memory_;
  std::vector<std::string> paths_;
  int threads_;
  uint64_t total_bytes_ = 0;
  std::vector<Summary> summaries_;
  std::vector<int64_t> first_records_;
  mutable std::vector<Shard> shards_;
  Manifest manifest_;
  uint64_t checksums_hash_ = 0;
  std::vector<std::string> losses_;
};

}  // namespace ladle
