#include "core/data/record_scan.h"

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "core/base/parallel.h"
#include "core/base/status.h"
#include "core/data/reader_view.h"
#include "core/data/shard_reader.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

bool AreWholeShards(const Reader& reader, std::span<const RecordRun> runs) {
  const ShardReader* const sharded = ShardReader::Of(reader);
  const auto is_edge = [&](int64_t index) {
    return index == reader.manifest().num_records ||
           index == sharded->shards().FirstRecordOf(sharded->shards().ShardOf(index));
  };
  return sharded != nullptr && std::ranges::all_of(runs, [&](const RecordRun& run) {
           return is_edge(run.first) && is_edge(run.end());
         });
}

}  // namespace

absl::StatusOr<ScanDamage> ScanFields(
    const Reader& reader, int threads,
    absl::FunctionRef<absl::Status(int64_t index, const Record&)> visit) {
  const RecordRun all = {0, reader.manifest().num_records};
  // Shards keep their fields apart, which spares reading the images.
  if (const ReaderView* view = ReaderView::Of(reader)) {
    const std::vector<RecordRun> runs = view->RunsInWhole({&all, 1});
    if (AreWholeShards(view->whole(), runs)) {
      return ScanRuns(view->whole(), runs, Wanted::kAllButImage, threads,
                      [&](int64_t index, const Record& record) {
                        return visit(view->IndexInView(index), record);
                      });
    }
  }
  return ScanRuns(reader, {&all, 1}, Wanted::kAllButImage, threads, visit);
}

absl::StatusOr<ScanDamage> ScanRuns(
    const Reader& reader, std::span<const RecordRun> runs, Wanted wanted, int threads,
    absl::FunctionRef<absl::Status(int64_t index, const Record&)> visit) {
  constexpr int64_t kRecordsAtATime = 256;
  const ShardReader* const sharded = ShardReader::Of(reader);
  absl::Mutex mu;
  ScanDamage damage;
  int64_t first_bad = INT64_MAX;
  // A record whose `fields` are empty is read itself.
  const auto scan_some = [&](int64_t start,
                             std::span<const std::string_view> some) -> absl::Status {
    const ReadScope scope(ReadScope::Mode::kInOrder);
    ReadBuffer buffer;
    for (int64_t index = start; index < start + std::ssize(some); ++index) {
      const std::string_view fields = some[index - start];
      const absl::StatusOr<const Record*> record = fields.empty()
                                                       ? reader.Read(index, wanted, buffer)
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
  if (sharded != nullptr) {
    const ShardSet& shards = sharded->shards();
    std::vector<int> numbers;
    std::vector<int64_t> starts;
    for (const RecordRun& run : runs) {
      for (int64_t at = run.first; at < run.end();
           at += shards.summaries()[numbers.back()].records) {
        numbers.push_back(shards.ShardOf(at));
        starts.push_back(at);
      }
    }
    if (wanted == Wanted::kAllButImage && shards.KeepsFields()) {
      LADLE_RETURN_IF_ERROR(shards.VisitFields(numbers, scan_some));
      return damage;
    }
    shards.LoadShardsOf(starts);
  }
  std::vector<RecordRun> parts;
  for (const RecordRun& run : runs) {
    for (int64_t start = run.first; start < run.end(); start += kRecordsAtATime) {
      parts.push_back({start, std::min(kRecordsAtATime, run.end() - start)});
    }
  }
  const std::vector<std::string_view> none(kRecordsAtATime);
  LADLE_RETURN_IF_ERROR(InParallel(std::ssize(parts), threads, [&](int64_t i) {
    return scan_some(parts[i].first, std::span(none).first(parts[i].count));
  }));
  return damage;
}

}  // namespace ladle
