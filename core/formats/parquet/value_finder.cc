#include "core/formats/parquet/value_finder.h"

#include <algorithm>
#include <utility>

#include "core/base/random.h"
#include "core/base/status.h"

namespace ladle {
namespace {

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
  if (!index.sections.empty()) return;
  Keep(0, shard, index);
  sections_[0].loading.MarkDone();
}

size_t ValueFinder::SectionOf(int64_t row) const {
  const auto next = std::ranges::upper_bound(starts_, row, {}, &ParquetIndex::Section::first_row);
  return next - starts_.begin() - 1;
}

bool ValueFinder::IsLoaded(int64_t row) const { return sections_[SectionOf(row)].loading.done(); }

absl::StatusOr<ValueFinder::Value> ValueFinder::Find(int64_t row, size_t column) const {
  const size_t section = SectionOf(row);
  LADLE_RETURN_IF_ERROR(Load(section));
  const Values& values = sections_[section].columns[column];
  const ParquetIndex::Section& start = starts_[section];
  return Value{&values, values.entries[row - start.first_row], start.image_offset};
}

absl::Status ValueFinder::IndexAll(MayRead may_read) const {
  for (size_t section = 0; section < sections_.size(); ++section) {
    if (!sections_[section].loading.done())
      LADLE_RETURN_IF_ERROR(Index(section, may_read).status());
  }
  DropFooter();
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> ValueFinder::HashOfValues() const {
  std::vector<uint64_t> by_column;
  for (size_t section = 0; section < sections_.size(); ++section) {
    LADLE_RETURN_IF_ERROR(Load(section));
    by_column.resize(sections_[section].columns.size());
    for (size_t i = 0; const Values& values : sections_[section].columns) {
      uint64_t& hash = by_column[i++];
      for (const RecordEntry& entry : values.entries) hash = Scramble(hash + entry.digest() + 1);
    }
  }
  uint64_t all = 0;
  for (const uint64_t hash : by_column) all = Scramble(all + hash);
  return all;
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

absl::Status ValueFinder::Load(size_t section) const {
  if (sections_[section].loading.done()) return absl::OkStatus();
  return sections_[section].loading.Run(direct_->path(), [this, section]() -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const ParquetIndex index, Index(section, MayRead::kYes));
    Keep(section, Stored(MayRead::kYes), index);
    if (++num_loaded_ == sections_.size()) DropFooter();
    return absl::OkStatus();
  });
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
}

void ValueFinder::DropFooter() const {
  const absl::MutexLock lock(footer_mu_);
  footer_ = nullptr;
}

}  // namespace ladle
