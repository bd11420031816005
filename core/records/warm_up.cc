#include "core/records/warm_up.h"

#include <atomic>
#include <new>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/base/status.h"

namespace ladle {
namespace {

// Far enough to hide the disk, near enough to stay in the page cache.
constexpr int kPrefetchRecords = 256;

struct Visit {
  int64_t WarmUpCounts::* outcome = &WarmUpCounts::bad;
  size_t seek_point_bytes = 0;
};

absl::StatusOr<Visit> VisitRecord(const Dataset& dataset, int64_t record, Decoder& decoder,
                                  std::string& buffer) try {
  LADLE_ASSIGN_OR_RETURN(const Example example, dataset.Read(record, buffer));
  LADLE_ASSIGN_OR_RETURN(const Size size, dataset.OpenImage(record, example, decoder));
  // Any region has the whole image checked.
  LADLE_RETURN_IF_ERROR(dataset.Decode(record, decoder, size, {0, 0, {1, 1}}).status());
  if (!decoder.can_seek()) return Visit{&WarmUpCounts::without};
  std::string entry;
  const size_t kept = dataset.seek_store().Load(record, entry).bytes.size();
  if (decoder.new_seek_points().empty()) {
    return Visit{kept > 0 ? &WarmUpCounts::already_kept : &WarmUpCounts::without, kept};
  }
  return Visit{kept > 0 ? &WarmUpCounts::built : &WarmUpCounts::not_stored, kept};
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
}

}  // namespace

absl::StatusOr<WarmUpCounts> WarmUp(const Dataset& dataset, int threads,
                                    const WarmUpObserver& observer) {
  const Records& shards = dataset.shards();
  const int64_t end = shards.num_records();
  std::atomic<int64_t> next = 0;
  absl::Mutex mu;
  WarmUpCounts counts;
  absl::Status failure;
  const auto work = [&] {
    Decoder decoder;
    std::string buffer;
    for (int64_t record = next++; record < end; record = next++) {
      if (record + kPrefetchRecords < end) dataset.Prefetch(record + kPrefetchRecords);
      const absl::StatusOr<Visit> result = VisitRecord(dataset, record, decoder, buffer);
      const absl::Status verdict =
          result.ok() ? absl::OkStatus() : At(shards.Place(record), result.status());
      const Visit visit = result.value_or(Visit());
      const size_t record_bytes = shards.StoredBytes(record);
      const absl::MutexLock lock(mu);
      if (!verdict.ok() && !IsBadRecord(verdict)) {
        failure.Update(verdict);
        next = end;
        return;
      }
      ++(counts.*visit.outcome);
      counts.seek_point_bytes += visit.seek_point_bytes;
      counts.record_bytes += record_bytes;
      observer(counts, verdict);
    }
  };
  {
    std::vector<std::jthread> workers(threads);
    for (std::jthread& worker : workers) worker = std::jthread(work);
  }
  LADLE_RETURN_IF_ERROR(failure);
  return counts;
}

}  // namespace ladle
