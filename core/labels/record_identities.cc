#include "core/labels/record_identities.h"

#include <crc32c/crc32c.h>
#include <libdeflate.h>

#include <algorithm>
#include <cstring>

#include "absl/log/log.h"
#include "core/base/hash.h"
#include "core/base/parallel.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/data/shard_reader.h"
#include "core/labels/record_names.h"
#include "core/storage/paths.h"

namespace ladle {
namespace {

using Header = v1::LabelFileHeader;

constexpr uint64_t kImageMask = (uint64_t{1} << 8 * Identity::kImageBytes) - 1;
// Loose files are taken in parts of this many, as if those were shards.
constexpr int64_t kFilesInAPart = 1 << 16;
// Enough to keep all threads busy, in 16 MiB.
constexpr int64_t kRecordsAtATime = 1 << 20;

uint64_t DigestOfImage(DigestKind kind, std::string_view image) {
  if (kind == Header::DIGEST_KIND_XXH3) return DigestOfValue(image);
  const uint32_t checksum = kind == Header::DIGEST_KIND_SIZE_AND_CRC32C
                                ? crc32c::Crc32c(image.data(), image.size())
                                : libdeflate_crc32(0, image.data(), image.size());
  return uint64_t{image.size()} << 32 | checksum;
}

class DatasetIdentities final : public RecordIdentities {
 public:
  DatasetIdentities(std::shared_ptr<const Dataset> dataset, Storage storage)
      : dataset_(std::move(dataset)),
        reader_(*dataset_->reader),
        sharded_(ShardReader::Of(reader_)),
        names_(*dataset_),
        storage_(std::move(storage)),
        parts_(FindParts()),
        cache_(parts_.size() > kMaxLocalIndexes ? SharedIfAny(storage_.cache) : storage_.cache) {}

  int64_t num_records() const override { return dataset_->num_records(); }

  DigestKind native_kind() const override {
    // Such an index has a checksum only of the whole record, which an edited label changes too.
    if (dataset_->traits.stores_fields_with_image) return Header::DIGEST_KIND_XXH3;
    return sharded_ != nullptr ? Header::DIGEST_KIND_SIZE_AND_CRC32C
                               : Header::DIGEST_KIND_SIZE_AND_CRC32;
  }

  std::vector<ShardMark> shards() const override {
    std::vector<ShardMark> marks;
    if (sharded_ == nullptr) return marks;
    for (const Part& part : parts_) marks.push_back({part.content, part.records.count});
    return marks;
  }

  absl::Status Visit(DigestKind kind, std::span<const RecordRun> runs,
                     Visitor visit) const override;

 private:
  // The records whose identities are found, and cached, together.
  struct Part {
    RecordRun records;
    // Changes with any of their names or images.
    uint64_t content = 0;
  };
  struct Loaded {
    const Part* part = nullptr;
    std::vector<Identity> identities = {};
  };

  std::vector<Part> FindParts() const;
  Cache::Key KeyOf(DigestKind kind, const Part& part) const;
  absl::StatusOr<Identity> IdentityOf(DigestKind kind, int64_t index, const Record& record) const;
  absl::Status Load(DigestKind kind, std::vector<Loaded>& batch) const;

  const std::shared_ptr<const Dataset> dataset_;
  const Reader& reader_;
  // Null for loose files.
  const ShardReader* const sharded_;
  const RecordNames names_;
  const Storage storage_;
  const std::vector<Part> parts_;
  const Cache cache_;
};

std::vector<DatasetIdentities::Part> DatasetIdentities::FindParts() const {
  std::vector<Part> parts;
  const int64_t count = dataset_->num_records();
  if (sharded_ == nullptr) {
    for (int64_t first = 0; first < count; first += kFilesInAPart) {
      parts.push_back(
          {{first, std::min(kFilesInAPart, count - first)}, reader_.manifest().files_hash});
    }
    return parts;
  }
  for (int64_t first = 0; const ShardSet::Summary& shard : sharded_->shards().summaries()) {
    // A Parquet file's `content` leaves out its images, and its first fact stands for those.
    const uint64_t content = Scramble(shard.content + Scramble(shard.traits.facts[0]));
    if (shard.records > 0) parts.push_back({{first, shard.records}, content});
    first += shard.records;
  }
  return parts;
}

Cache::Key DatasetIdentities::KeyOf(DigestKind kind, const Part& part) const {
  const int64_t first = part.records.first;
  const std::string place =
      sharded_ != nullptr ? AbsolutePath(reader_.Locate(first).file)
                          : absl::StrCat(reader_.manifest().containers.at(0).name, "\n", first);
  return {.kind = "identities1",
          .subject = absl::StrCat(place, "\n", dataset_->schema.image_key, "\n", kind),
          .version = absl::StrCat(part.content, "/", dataset_->spec.image_path())};
}

absl::StatusOr<Identity> DatasetIdentities::IdentityOf(DigestKind kind, int64_t index,
                                                       const Record& record) const {
  uint64_t digest = 0;
  if (kind == native_kind() && kind != Header::DIGEST_KIND_XXH3) {
    digest = reader_.ExtentOf(index).digest;
    // Parquet keeps small images among a row's other cells, and then has a digest only of them all.
    if (sharded_ != nullptr && digest == sharded_->shards().EntryOf(index).digest()) digest = 0;
  }
  // An index that could not be loaded gives 0 too, and the reason comes up here.
  if (digest == 0 && (sharded_ != nullptr || kind != native_kind())) {
    LADLE_ASSIGN_OR_RETURN(const std::string_view image, record.Bytes(dataset_->schema.image_key));
    digest = DigestOfImage(kind, image);
  }
  return Identity{HashOfName(names_.AnyOf(record)), digest & kImageMask};
}

absl::Status DatasetIdentities::Load(DigestKind kind, std::vector<Loaded>& batch) const {
  // A list of files has its names and checksums in memory.
  const bool is_cached = sharded_ != nullptr || kind != native_kind();
  if (is_cached) {
    LADLE_RETURN_IF_ERROR(InParallel(std::ssize(batch), storage_.index_threads, [&](int64_t i) {
      const std::string cached = cache_.Load(KeyOf(kind, *batch[i].part)).value_or("");
      std::string_view rest = cached;
      batch[i].identities = TakeItems<Identity>(rest);
      return absl::OkStatus();
    }));
  }
  std::vector<Loaded*> missing;
  std::vector<RecordRun> runs;
  for (Loaded& loaded : batch) {
    if (std::ssize(loaded.identities) == loaded.part->records.count) continue;
    loaded.identities.assign(loaded.part->records.count, {});
    missing.push_back(&loaded);
    runs.push_back(loaded.part->records);
  }
  if (missing.empty()) return absl::OkStatus();
  LOG_IF(INFO, is_cached) << "finding the identities of records " << runs.front().first << " to "
                          << runs.back().end() - 1;
  const auto note = [&](int64_t index, const Record& record) -> absl::Status {
    const auto run = std::ranges::upper_bound(runs, index, {}, &RecordRun::first) - 1;
    LADLE_ASSIGN_OR_RETURN(missing[run - runs.begin()]->identities[index - run->first],
                           IdentityOf(kind, index, record));
    return absl::OkStatus();
  };
  const Wanted wanted = kind == native_kind() ? Wanted::kAllButImage : Wanted::kAllFields;
  LADLE_RETURN_IF_ERROR(ScanRuns(reader_, runs, wanted, storage_.index_threads, note).status());
  if (!is_cached) return absl::OkStatus();
  return InParallel(std::ssize(missing), storage_.index_threads, [&](int64_t i) {
    // A mended shard may have the hashes that the damaged one had, so such a scan must not be
    // cached.
    if (std::ranges::count(missing[i]->identities, 0, &Identity::image) == 0) {
      cache_.Store(KeyOf(kind, *missing[i]->part), BytesOfItems(missing[i]->identities));
    }
    return absl::OkStatus();
  });
}

absl::Status DatasetIdentities::Visit(DigestKind kind, std::span<const RecordRun> runs,
                                      Visitor visit) const {
  const bool is_indexed = kind == Header::DIGEST_KIND_INDEXED;
  const auto runs_from = [&](const Part& part) {
    return std::ranges::upper_bound(runs, part.records.first, {}, &RecordRun::end);
  };
  for (auto part = parts_.begin(); part != parts_.end();) {
    std::vector<Loaded> batch;
    for (int64_t records = 0; part != parts_.end() && records < kRecordsAtATime; ++part) {
      const auto run = runs_from(*part);
      if (run == runs.end() || run->first >= part->records.end()) continue;
      batch.push_back({&*part});
      records += part->records.count;
    }
    LADLE_RETURN_IF_ERROR(Load(is_indexed ? native_kind() : kind, batch));
    for (const auto& [loaded, identities] : batch) {
      const RecordRun& records = loaded->records;
      if (is_indexed && sharded_ != nullptr) {
        const ShardSet& shards = sharded_->shards();
        LADLE_RETURN_IF_ERROR(
            At(reader_.Locate(records.first).file, shards.Load(shards.ShardOf(records.first))));
      }
      for (auto run = runs_from(*loaded); run != runs.end() && run->first < records.end(); ++run) {
        const int64_t end = std::min(run->end(), records.end());
        for (int64_t index = std::max(run->first, records.first); index < end; ++index) {
          Identity identity = identities[index - records.first];
          if (is_indexed) identity.image = reader_.ExtentOf(index).digest & kImageMask;
          visit(index, identity);
        }
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

uint64_t HashOfName(std::string_view name) {
  if (name.empty()) return 0;
  // Users see names, and write them back, as UTF-8.
  const uint64_t hash = Hash(AsUtf8(name));
  return static_cast<uint32_t>(hash) == 0 ? hash + 1 : hash;
}

void AppendStored(const Identity& identity, std::string& stored) {
  stored.append(reinterpret_cast<const char*>(&identity.name), sizeof(uint32_t));
  stored.append(reinterpret_cast<const char*>(&identity.image), Identity::kImageBytes);
}

Identity LoadStoredIdentity(std::string_view stored, int64_t place) {
  Identity identity;
  const char* const start = &stored[place * kStoredIdentityBytes];
  std::memcpy(&identity.name, start, sizeof(uint32_t));
  std::memcpy(&identity.image, start + sizeof(uint32_t), Identity::kImageBytes);
  return identity;
}

std::shared_ptr<const RecordIdentities> RecordIdentities::Of(std::shared_ptr<const Dataset> dataset,
                                                             Storage storage) {
  return std::make_shared<DatasetIdentities>(std::move(dataset), std::move(storage));
}

}  // namespace ladle
