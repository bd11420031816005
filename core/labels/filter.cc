#include "core/labels/filter.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/base/random.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/config/yaml_printer.h"
#include "core/data/reader_view.h"
#include "core/data/shard_reader.h"
#include "core/labels/condition.h"
#include "core/labels/record_names.h"

namespace ladle {
namespace {

// Where a record lies between 0 and 1 for `part`, in units of 2^-31, or else kDropped. Users rely
// on a validation set staying out of training, so no release may compute a position differently.
using Position = int32_t;
constexpr Position kDropped = -1;
constexpr double kPositionUnit = 0x1p-31;

Position PositionOf(uint64_t identity) { return static_cast<Position>(identity >> 33); }

// Of records that are known only by the content of their shard and their place in it.
absl::StatusOr<std::vector<Position>> PositionsInShards(const Reader& reader) {
  if (const ReaderView* view = ReaderView::Of(reader)) {
    LADLE_ASSIGN_OR_RETURN(const std::vector<Position> whole, PositionsInShards(view->whole()));
    return view->Pick(whole);
  }
  const int64_t count = reader.manifest().num_records;
  std::vector<Position> positions(count);
  const auto fill = [&](int64_t start, int64_t end, uint64_t content) {
    for (int64_t index = start; index < end; ++index) {
      positions[index] = PositionOf(Scramble(content + Scramble(index - start + 1)));
    }
  };
  // Its summaries have the same sums, so no shard has to be loaded.
  if (const ShardReader* sharded = ShardReader::Of(reader)) {
    const ShardSet& shards = sharded->shards();
    LADLE_ASSIGN_OR_RETURN(const std::vector<uint64_t> identities, shards.Identities());
    for (int i = 0; i < std::ssize(identities); ++i) {
      const int64_t start = shards.FirstRecordOf(i);
      fill(start, start + shards.summaries()[i].records, identities[i]);
    }
    return positions;
  }
  for (int64_t start = 0, end = 0; start < count; start = end) {
    const int shard = reader.ExtentOf(start).container;
    uint64_t content = 0;
    for (; end < count; ++end) {
      const Reader::Extent extent = reader.ExtentOf(end);
      if (extent.container != shard) break;
      content = Scramble(content + extent.digest);
    }
    fill(start, end, content);
  }
  return positions;
}

// A missing value is an error only where it would decide the record's fate.
absl::StatusOr<bool> MeetsAll(const std::deque<Condition>& conditions, const Record& record) {
  bool is_dropped = false;
  const Condition* undecided = nullptr;
  for (const Condition& condition : conditions) {
    LADLE_ASSIGN_OR_RETURN(const Condition::Verdict verdict, condition.Test(record));
    is_dropped |= verdict == Condition::Verdict::kDrop;
    if (verdict == Condition::Verdict::kUndecided) undecided = &condition;
  }
  if (!is_dropped && undecided != nullptr) return undecided->NoValue();
  return !is_dropped;
}

std::map<std::string, v1::Condition> SortedConditions(const v1::Source& source) {
  return {source.where().begin(), source.where().end()};
}

template <typename T>
std::string_view BytesOf(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

// `part` is not in the key, so all parts of a dataset share one scan.
Cache::Key CacheKey(const Dataset& dataset, const v1::Source& source) {
  const Manifest& manifest = dataset.reader->manifest();
  v1::Source conditions;
  *conditions.mutable_where() = source.where();
  return {.kind = "filter1",
          .subject = absl::StrCat(manifest.containers.at(0).name, "\n", PrintYaml(dataset.spec),
                                  PrintYaml(conditions)),
          .version = absl::StrCat(manifest.records_hash, "/", manifest.files_hash, "/",
                                  Hash(absl::StrJoin(dataset.schema.class_names, "\n")))};
}

struct Scan {
  std::vector<Position> positions;
  ScanDamage damage = {};
};

absl::StatusOr<Scan> ScanPositions(const Dataset& dataset, const v1::Source& source,
                                   const Storage& storage) {
  const Reader& reader = *dataset.reader;
  const int64_t count = dataset.num_records();
  if (source.where().empty() && reader.declarations().identity_key.empty()) {
    LADLE_ASSIGN_OR_RETURN(std::vector<Position> positions, PositionsInShards(reader));
    return Scan{std::move(positions)};
  }

  const Cache::Key key = CacheKey(dataset, source);
  Scan scan = {std::vector<Position>(count, kDropped)};
  if (const auto cached = storage.cache.Load(key);
      cached && cached->size() == BytesOf(scan.positions).size()) {
    std::memcpy(scan.positions.data(), cached->data(), cached->size());
    return scan;
  }
  std::deque<Condition> conditions;
  for (const auto& [name, condition] : SortedConditions(source)) {
    if (name == dataset.schema.image_key) {
      return Invalid("`where` cannot test ", Quoted(name), ", which holds the image");
    }
    conditions.emplace_back(name, condition, dataset);
  }
  LOG(INFO) << "reading the fields of " << count << " records, for `where` or `part`";
  LADLE_ASSIGN_OR_RETURN(const std::vector<Position> in_shards, PositionsInShards(reader));
  const RecordNames names(dataset);
  const auto visit = [&](int64_t index, const Record& record) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const bool passes, MeetsAll(conditions, record));
    const std::string_view name = names.Of(record);
    if (passes) scan.positions[index] = name.empty() ? in_shards[index] : PositionOf(Hash(name));
    return absl::OkStatus();
  };
  LADLE_ASSIGN_OR_RETURN(scan.damage, ScanFields(reader, storage.index_threads, visit));
  for (const Condition& condition : conditions) {
    absl::Status status = condition.CheckAllCameUp();
    if (status.ok()) continue;
    if (scan.damage.count == 0) return status;
    // The damage may hide the only record that has the value.
    return Invalid(status.message(), "; but ", scan.damage.count,
                   " records could not be read, the first at ", scan.damage.first.message());
  }
  // A mended shard may have the hashes that the damaged one had, so such a scan must not be cached.
  if (scan.damage.count == 0) storage.cache.Store(key, BytesOf(scan.positions));
  return scan;
}

}  // namespace

absl::Status CheckFilterSettings(const v1::Source& source) {
  for (const auto& [name, condition] : SortedConditions(source)) {
    LADLE_RETURN_IF_ERROR(At("where." + name, CheckCondition(condition)));
  }
  const auto& part = source.part();
  if (part.empty() || (part.size() == 2 && 0 <= part[0] && part[0] < part[1] && part[1] <= 1)) {
    return absl::OkStatus();
  }
  return Invalid("part is [", absl::StrJoin(part, ", "),
                 "]; it must be [from, to], rising from 0 to 1, such as [0, 0.9]");
}

std::string FilterKey(const v1::Source& source) {
  v1::Source filter;
  *filter.mutable_where() = source.where();
  *filter.mutable_part() = source.part();
  return PrintYaml(filter);
}

absl::StatusOr<RecordFilter> RecordFilter::Make(const Dataset& dataset, const v1::Source& source,
                                                const Storage& storage) {
  const int64_t count = dataset.num_records();
  LADLE_RETURN_IF_ERROR(CheckRange("the number of records", count, {1, UINT32_MAX}));
  LADLE_ASSIGN_OR_RETURN(const Scan scan, ScanPositions(dataset, source, storage));
  const double from = source.part().empty() ? 0 : source.part(0);
  const double to = source.part().empty() ? 1 : source.part(1);
  std::vector<uint32_t> kept;
  for (int64_t index = 0; index < count; ++index) {
    const double position = scan.positions[index] * kPositionUnit;
    if (position >= from && position < to) kept.push_back(index);
  }
  if (kept.empty()) {
    const int64_t passed = count - std::ranges::count(scan.positions, kDropped);
    if (passed > 0) return Invalid("`part` keeps none of ", passed, " records; make it wider");
    if (source.where().empty()) return scan.damage.first;
    return Invalid("`where` keeps none of the ", count, " records");
  }
  return Of(std::move(kept), scan.damage);
}

RecordFilter RecordFilter::Of(std::vector<uint32_t> kept, ScanDamage damage) {
  kept.shrink_to_fit();
  const uint64_t hash = Hash(BytesOf(kept));
  return {std::make_shared<const Selection>(std::move(kept)), hash, std::move(damage)};
}

}  // namespace ladle
