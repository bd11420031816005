#include "core/data/record_scan.h"

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/data/shard_set.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {

absl::StatusOr<ScanDamage> ScanFields(
    const Reader& reader, int threads,
    absl::FunctionRef<absl::Status(int64_t index, const Record&)> visit) {
  constexpr int64_t kRecordsAtATime = 256;
  const int64_t count = reader.manifest().num_records;
  const ShardReader* const sharded = ShardReader::Of(reader);
  absl::Mutex mu;
  ScanDamage damage;
  int64_t first_bad = count;
  // A record whose `fields` are empty is read itself.
  const auto scan_some = [&](int64_t start,
                             std::span<const std::string_view> some) -> absl::Status {
    const ReadScope scope(ReadScope::Mode::kInOrder);
    ReadBuffer buffer;
    for (int64_t index = start; index < start + std::ssize(some); ++index) {
      const std::string_view fields = some[index - start];
      const absl::StatusOr<const Record*> record =
          fields.empty() ? reader.Read(index, Wanted::kAllButImage, buffer)
                         : sharded->ParseFields(fields, buffer);
      absl::Status status = record.ok() ? visit(index, **record) : record.status();
      if (status.ok()) continue;
      // The place has its byte offset only then.
      if (!fields.empty()) sharded->shards().LoadShardsOf({&index, 1});
      status = At(reader.Place(index), status);
      if (!IsBadRecord(status)) return status;
      const absl::MutexLock lock(mu);
      ++damage.count;
      if (index < first_bad) damage.first = status;
      first_bad = std::min(first_bad, index);
    }
    return absl::OkStatus();
  };
  if (sharded != nullptr && sharded->shards().KeepsFields()) {
    LADLE_RETURN_IF_ERROR(sharded->shards().VisitFields(scan_some));
    return damage;
  }
  if (sharded != nullptr) sharded->shards().LoadAll();
  const std::vector<std::string_view> none(kRecordsAtATime);
  LADLE_RETURN_IF_ERROR(InParallel((count - 1) / kRecordsAtATime + 1, threads, [&](int64_t part) {
    const int64_t start = part * kRecordsAtATime;
    return scan_some(start, std::span(none).first(std::min(kRecordsAtATime, count - start)));
  }));
  return damage;
}

}  // namespace ladle
