#include "core/labels/record_lists.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ranges>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/labels/record_match.h"
#include "core/labels/version_file.h"

namespace ladle {
namespace {

constexpr int kFormat = 1;
constexpr std::string_view kExtension = ".list";
// A run must get the very bytes that it had, so the digest has to cover as much as it can.
constexpr DigestKind kDigestKind = v1::LabelFileHeader::DIGEST_KIND_INDEXED;

// The start of a file. The header follows, and then the identities.
struct Lead {
  uint64_t header_bytes = 0;
  uint64_t header_hash = 0;
};

template <typename Items>
std::string_view BytesOf(const Items& items) {
  return {reinterpret_cast<const char*>(std::data(items)), std::size(items) * sizeof items[0]};
}

absl::Status Damaged() {
  return absl::DataLossError("it is damaged; delete it, and resume with allow_changes");
}

bool AddUpTo(auto&& counts, int64_t total) {
  for (const int64_t count : counts) {
    if (count < 0 || count > total) return false;
    total -= count;
  }
  return total == 0;
}

// A name holds all that a list is looked for by: the count, and the hashes of versions and of
// plans.
std::string NameOf(const Reader& reader) {
  return absl::StrCat(reader.manifest().num_records, "-",
                      HashAsText(reader.manifest().records_hash), "-",
                      HashAsText(Hash(reader.HashForPlans())), kExtension);
}

absl::StatusOr<uint64_t> HashOfField(const Record& record, std::string_view key) {
  uint64_t hash = Hash(key);
  switch (record.KindOf(key)) {
    case Record::Kind::kNothing:
      return 0;
    case Record::Kind::kBytes: {
      LADLE_ASSIGN_OR_RETURN(const auto values, record.Strings(key));
      for (const std::string_view value : values) hash = Scramble(hash + Hash(value));
      return hash;
    }
    case Record::Kind::kFloats: {
      LADLE_ASSIGN_OR_RETURN(const auto values, record.Doubles(key));
      return Scramble(hash + Hash(BytesOf(values)));
    }
    case Record::Kind::kIntegers: {
      LADLE_ASSIGN_OR_RETURN(const auto values, record.Int64s(key));
      return Scramble(hash + Hash(BytesOf(values)));
    }
  }
  return hash;
}

}  // namespace

absl::StatusOr<RecordList> RecordList::Read(std::shared_ptr<const File> file) {
  Lead lead;
  LADLE_ASSIGN_OR_RETURN(const std::string start, ReadExactly(*file, 0, sizeof lead));
  std::memcpy(&lead, start.data(), sizeof lead);
  if (lead.header_bytes > file->size() - sizeof lead) return Damaged();
  LADLE_ASSIGN_OR_RETURN(const std::string text,
                         ReadExactly(*file, sizeof lead, lead.header_bytes));
  RecordList list = {std::move(file), {}};
  if (Hash(text) != lead.header_hash || !list.header.ParseFromString(text)) return Damaged();
  if (list.header.format() != kFormat) {
    return absl::FailedPreconditionError("a newer release wrote it; upgrade this server");
  }
  const int64_t count = list.header.num_records();
  const std::vector<ShardMark> shards = list.shards();
  if (count < 1 || count > UINT32_MAX ||
      list.file->size() - sizeof lead - lead.header_bytes != count * kStoredIdentityBytes ||
      !AddUpTo(list.header.shard_sizes(), count) ||
      !(shards.empty() || AddUpTo(shards | std::views::transform(&ShardMark::records), count))) {
    return Damaged();
  }
  return list;
}

std::string RecordList::HashForPlans() const {
  return header.hash_by_method().empty() ? HashAsText(header.records_hash())
                                         : header.hash_by_method();
}

std::vector<ShardMark> RecordList::shards() const {
  std::vector<ShardMark> marks;
  for (const v1::RecordListHeader::Shard& shard : header.shards()) {
    marks.push_back({shard.content(), shard.records()});
  }
  return marks;
}

absl::StatusOr<std::string> RecordList::ReadIdentities() const {
  const size_t bytes = header.num_records() * kStoredIdentityBytes;
  LADLE_ASSIGN_OR_RETURN(std::string identities, ReadExactly(*file, file->size() - bytes, bytes));
  if (Hash(identities) != header.identities_hash()) return Damaged();
  return identities;
}

RecordLists::RecordLists(const Folder& labels_dir, std::shared_ptr<const Dataset> present,
                         std::shared_ptr<const RecordIdentities> identities, int threads)
    : folder_(labels_dir.Subfolder("records")),
      present_(std::move(present)),
      identities_(std::move(identities)),
      threads_(threads) {}

absl::Status RecordLists::KeepPresent() {
  const std::string name = NameOf(*present_->reader);
  const absl::MutexLock lock(keeping_);
  absl::Status status = folder_.Open(name).status();
  if (!absl::IsNotFound(status)) return status;
  status = folder_.Create(name, [this](Folder::Append append) { return WritePresent(append); });
  return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
}

absl::Status RecordLists::WritePresent(Folder::Append append) const {
  const Manifest& manifest = present_->reader->manifest();
  std::string identities;
  identities.reserve(manifest.num_records * kStoredIdentityBytes);
  const RecordRun all = {0, manifest.num_records};
  LADLE_RETURN_IF_ERROR(
      identities_->Visit(kDigestKind, {&all, 1},
                         [&](int64_t, const Identity& each) { AppendStored(each, identities); }));
  LADLE_ASSIGN_OR_RETURN(const uint64_t fields_hash, HashOtherFields(*present_, threads_));

  v1::RecordListHeader header;
  header.set_format(kFormat);
  header.set_kept_at_unix_micros(absl::ToUnixMicros(absl::Now()));
  header.set_num_records(manifest.num_records);
  header.set_records_hash(manifest.records_hash);
  header.set_hash_by_method(manifest.hash_by_method);
  header.mutable_shard_sizes()->Assign(manifest.shard_sizes.begin(), manifest.shard_sizes.end());
  header.mutable_field_hashes()->insert(manifest.field_hashes.begin(), manifest.field_hashes.end());
  header.set_fields_hash(fields_hash);
  header.set_identities_hash(Hash(identities));
  for (const ShardMark& mark : identities_->shards()) {
    v1::RecordListHeader::Shard& shard = *header.add_shards();
    shard.set_content(mark.content);
    shard.set_records(mark.records);
  }
  const std::string text = header.SerializeAsString();
  const Lead lead = {text.size(), Hash(text)};
  LADLE_RETURN_IF_ERROR(append(BytesOf(std::span(&lead, 1))));
  LADLE_RETURN_IF_ERROR(append(text));
  return append(identities);
}

absl::StatusOr<std::vector<RecordList>> RecordLists::ReadAll(
    absl::FunctionRef<bool(std::string_view)> is_wanted) const {
  LADLE_ASSIGN_OR_RETURN(const std::vector<std::string> names, folder_.List());
  std::vector<RecordList> lists;
  for (const std::string& name : names) {
    if (!name.ends_with(kExtension) || !is_wanted(name)) continue;
    LADLE_ASSIGN_OR_RETURN(const auto file, folder_.Open(name));
    LADLE_ASSIGN_OR_RETURN(lists.emplace_back(), At(file->path(), RecordList::Read(file)));
  }
  return lists;
}

absl::StatusOr<std::optional<RecordList>> RecordLists::Find(const std::string& hash) const {
  const std::string of_version = absl::StrCat("-", hash, "-");
  const std::string of_plan = absl::StrCat("-", HashAsText(Hash(hash)), kExtension);
  LADLE_ASSIGN_OR_RETURN(const std::vector<RecordList> lists, ReadAll([&](std::string_view name) {
                           return absl::StrContains(name, of_version) || name.ends_with(of_plan);
                         }));
  if (lists.empty()) return std::nullopt;
  return *std::ranges::max_element(
      lists, {}, [](const RecordList& list) { return list.header.kept_at_unix_micros(); });
}

absl::StatusOr<std::vector<RecordList>> RecordLists::FindAllWith(int64_t num_records) const {
  const std::string start = absl::StrCat(num_records, "-");
  return ReadAll([&](std::string_view name) { return name.starts_with(start); });
}

absl::StatusOr<std::vector<uint32_t>> RecordLists::FindRecordsOf(const RecordList& list) const {
  const int64_t count = list.header.num_records();
  const PastRecords past = {
      .kind = kDigestKind, .runs = {{0, count}}, .shards = list.shards(), .read_identities = [&] {
        return At(list.file->path(), list.ReadIdentities());
      }};
  LADLE_ASSIGN_OR_RETURN(RecordMatch match, FindRecords(past, *identities_));
  const int64_t gone = std::ranges::count(match.record_of_row, kNoRecord);
  if (gone == 0) return std::move(match.record_of_row);
  const int64_t present = present_->num_records();
  return absl::FailedPreconditionError(absl::StrCat(
      "the run needs ", count, " records, and ", gone, " of them are not among the ", present,
      " that this server has. If they are new, have the server reload. If they were removed or ",
      "changed, put them back, or take up the present ones with switch(records=", present, ")"));
}

absl::StatusOr<uint64_t> HashOtherFields(const Dataset& dataset, int threads) {
  if (dataset.traits.stores_fields_with_image) return 0;
  const std::string& name_key = dataset.reader->declarations().identity_key;
  // A sum, since the records come in any order.
  std::atomic<uint64_t> sum = 0;
  const auto add = [&](int64_t index, const Record& record) -> absl::Status {
    uint64_t hash = Scramble(index + 1);
    for (const std::string_view key : record.Keys()) {
      if (key == dataset.schema.image_key || key == name_key) continue;
      LADLE_ASSIGN_OR_RETURN(const uint64_t field, HashOfField(record, key));
      hash += field;
    }
    sum += Scramble(hash);
    return absl::OkStatus();
  };
  LADLE_RETURN_IF_ERROR(ScanFields(*dataset.reader, threads, add).status());
  return sum.load();
}

}  // namespace ladle
