#include "core/formats/parquet/value_finder.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/storage/cache/read_plan.h"

namespace ladle {
namespace {

// Several calls for each sample need the section, and a failing bucket is slow to say so.
constexpr absl::Duration kRetryAfter = absl::Seconds(1);

std::vector<ParquetIndex::Section> StartsOf(const ParquetIndex& index) {
  if (!index.sections.empty()) return index.sections;
  return {{}, {.first_row = std::ssize(index.row_entries)}};
}

}  // namespace

ValueFinder::ValueFinder(const StoredShard& shard, const ParquetIndex& index, std::string image_key,
                         Cache indexes, Storage storage)
    : direct_(shard.direct),
      // A file that is open through the cache counts as data that the cache has to hold.
      cached_(index.sections.empty() ? nullptr : shard.cached),
      memory_(shard.memory),
      image_key_(std::move(image_key)),
      indexes_(std::move(indexes)),
      storage_(std::move(storage)),
      starts_(StartsOf(index)),
      sections_(starts_.size() - 1) {
  if (index.sections.empty()) Keep(0, shard, index);
}

size_t ValueFinder::SectionOf(int64_t row) const {
  const auto next = std::ranges::upper_bound(starts_, row, {}, &ParquetIndex::Section::first_row);
  return next - starts_.begin() - 1;
}

bool ValueFinder::IsLoaded(int64_t row) const {
  return sections_[SectionOf(row)].is_loaded.load(std::memory_order_acquire);
}

absl::StatusOr<ValueFinder::Value> ValueFinder::Find(int64_t row, size_t column) const {
  const size_t section = SectionOf(row);
  if (!sections_[section].is_loaded.load(std::memory_order_acquire)) {
    absl::Status status = LoadSlowly(section);
    ReadPlan::NoteFault(direct_->path(), status);
    if (!status.ok()) return status;
  }
  const Values& values = sections_[section].columns[column];
  const ParquetIndex::Section& start = starts_[section];
  return Value{&values, values.entries[row - start.first_row], start.image_offset};
}

absl::Status ValueFinder::IndexAll(MayRead may_read) const {
  for (size_t section = 0; section < sections_.size(); ++section) {
    if (!sections_[section].is_loaded) LADLE_RETURN_IF_ERROR(Index(section, may_read).status());
  }
  DropFooter();
  return absl::OkStatus();
}

StoredShard ValueFinder::Stored(MayRead may_read) const {
  return {direct_, cached_, indexes_, memory_, may_read};
}

absl::StatusOr<ParquetIndex> ValueFinder::Index(size_t section, MayRead may_read) const {
  const auto footer = [&]() -> absl::StatusOr<std::shared_ptr<const ParquetFooter>> {
    const absl::MutexLock lock(footer_mu_);
    if (footer_ == nullptr) {
      LADLE_ASSIGN_OR_RETURN(footer_, ReadParquetFooter(*direct_));
    }
    return footer_;
  };
  return IndexSection(Stored(may_read), image_key_, starts_[section], starts_[section + 1], footer);
}

absl::Status ValueFinder::LoadSlowly(size_t section) const {
  Section& state = sections_[section];
  const absl::MutexLock lock(state.loading_mu);
  if (state.is_loaded) return absl::OkStatus();
  if (absl::Now() < state.retry_time) return state.failure;
  // The planner has usually been here first. If not, even a worker has to wait.
  const ReadScope scope(ReadScope::Mode::kWaiting);
  const absl::StatusOr<ParquetIndex> index = Index(section, MayRead::kYes);
  if (!index.ok()) {
    state.retry_time = absl::Now() + kRetryAfter;
    return state.failure = index.status();
  }
  Keep(section, Stored(MayRead::kYes), *index);
  if (++num_loaded_ == sections_.size()) DropFooter();
  return absl::OkStatus();
}

void ValueFinder::Keep(size_t section, const StoredShard& shard, const ParquetIndex& index) const {
  std::vector<Values> columns;
  columns.reserve(index.columns.size());
  for (const ParquetIndex::Column& column : index.columns) {
    Values& values = columns.emplace_back();
    if (!column.is_in_place) continue;
    values.entries = memory_.Keep(column.places.entries);
    values.pieces = memory_.Keep(column.places.pieces);
    const std::string name = absl::StrCat(column.key, " from group ", starts_[section].first_group);
    values.pages = OpenPages(shard, name, values.pieces, storage_);
  }
  sections_[section].columns = std::move(columns);
  sections_[section].is_loaded.store(true, std::memory_order_release);
}

void ValueFinder::DropFooter() const {
  const absl::MutexLock lock(footer_mu_);
  footer_ = nullptr;
}

}  // namespace ladle
