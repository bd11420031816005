#include "core/data/record_scan.h"

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {

absl::StatusOr<ScanDamage> ScanFields(
    const Reader& reader, int threads,
    absl::FunctionRef<absl::Status(int64_t index, const Record&)> visit) {
  constexpr int64_t kRecordsAtATime = 256;
  const int64_t count = reader.manifest().num_records;
  absl::Mutex mu;
  ScanDamage damage;
  int64_t first_bad = count;
  const auto scan_some = [&](int64_t part) -> absl::Status {
    const ReadScope scope(ReadScope::Mode::kInOrder);
    ReadBuffer buffer;
    const int64_t start = part * kRecordsAtATime;
    for (int64_t index = start; index < std::min(start + kRecordsAtATime, count); ++index) {
      const absl::StatusOr<const Record*> record = reader.Read(index, Wanted::kAllButImage, buffer);
      absl::Status status = record.ok() ? visit(index, **record) : record.status();
      if (status.ok()) continue;
      status = At(reader.Place(index), status);
      if (!IsBadRecord(status)) return status;
      const absl::MutexLock lock(mu);
      ++damage.count;
      if (index < first_bad) damage.first = status;
      first_bad = std::min(first_bad, index);
    }
    return absl::OkStatus();
  };
  LADLE_RETURN_IF_ERROR(InParallel((count - 1) / kRecordsAtATime + 1, threads, scan_some));
  return damage;
}

}  // namespace ladle
