#include "core/labels/record_match.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "core/base/parallel.h"
#include "core/base/status.h"

namespace ladle {
namespace {

// A pair of different images of one size has the same checksum once in 2^32, so this many such
// pairs make odds of one in 100,000.
constexpr double kMaxChancePairs = 0x1p32 / 100'000;

// A row, or one of today's records, that has no partner yet.
struct Single {
  uint64_t image = 0;
  uint32_t name = 0;
  uint32_t number = 0;

  auto operator<=>(const Single&) const = default;
};
using Singles = std::vector<Single>;
using Group = std::span<Single>;

// Calls `use` with the rows and the records that have each key, one of which may be empty. Both
// lists must be sorted by it.
template <typename Key, typename Use>
void ForEachGroup(Group rows, Group records, Key key, Use use) {
  while (!rows.empty() || !records.empty()) {
    const bool is_rows = records.empty() || (!rows.empty() && key(rows[0]) < key(records[0]));
    const auto lowest = key(is_rows ? rows[0] : records[0]);
    const auto take = [&](Group& rest) {
      size_t count = 0;
      while (count < rest.size() && key(rest[count]) == lowest) ++count;
      return std::exchange(rest, rest.subspan(count)).first(count);
    };
    use(take(rows), take(records));
  }
}

uint64_t ImageOf(const Single& single) { return single.image; }
uint64_t SizeOf(const Single& single) { return single.image >> 32; }

// Pairs the rows of the shards that are still there. Returns the records of today's other shards.
std::vector<RecordRun> MatchShards(const PastRecords& past, const RecordIdentities& today,
                                   std::vector<uint32_t>& record_of_row) {
  const std::vector<ShardMark> shards = today.shards();
  if (shards.empty()) return {{0, today.num_records()}};
  std::multimap<ShardMark, int64_t> unclaimed;
  for (int64_t first = 0; const ShardMark& shard : shards) {
    unclaimed.emplace(shard, std::exchange(first, first + shard.records));
  }
  auto run = past.runs.begin();
  int64_t rows_before_run = 0;
  for (int64_t end = 0; const ShardMark& shard : past.shards) {
    const int64_t first = std::exchange(end, end + shard.records);
    const auto same = unclaimed.lower_bound(shard);
    if (same == unclaimed.end() || same->first != shard) continue;
    for (; run != past.runs.end() && run->first < end; rows_before_run += (run++)->count) {
      for (int64_t was = std::max(run->first, first); was < std::min(run->end(), end); ++was) {
        record_of_row[rows_before_run + was - run->first] = same->second + was - first;
      }
      if (run->end() > end) break;
    }
    unclaimed.erase(same);
  }
  std::vector<RecordRun> rest;
  rest.reserve(unclaimed.size());
  for (const auto& [shard, first] : unclaimed) rest.push_back({first, shard.records});
  std::ranges::sort(rest, {}, &RecordRun::first);
  return rest;
}

// Pairs the singles of two lists, which are sorted, and takes them out of the lists.
class Matcher {
 public:
  Matcher(Singles rows, Singles records, RecordMatch& match)
      : rows_(std::move(rows)), records_(std::move(records)), match_(match) {}

  void MatchByNameAndImage() {
    const auto key = [](const Single& single) { return std::pair(single.image, single.name); };
    ForEachGroup(rows_, records_, key, [&](Group rows, Group records) {
      for (size_t i = 0; i < std::min(rows.size(), records.size()); ++i) {
        if (rows[i].name != 0) Pair(rows[i], records[i]);
      }
    });
    DropPaired();
  }

  void MatchByImage() {
    // Two that alone have their digest are a false pair only if neither has a true partner. Where
    // more have it, any two images may have been taken for copies of each other.
    const Chances chances = CountChances();
    std::vector<std::pair<Single*, Single*>> doubtful;
    ForEachGroup(rows_, records_, ImageOf, [&](Group rows, Group records) {
      if (rows.empty() || records.empty()) return;
      const bool is_plain = rows.size() == 1 && records.size() == 1;
      const bool is_safe = (is_plain ? chances.of_unpaired : chances.of_all) <= kMaxChancePairs;
      std::ranges::sort(rows, {}, &Single::number);
      std::ranges::sort(records, {}, &Single::number);
      for (size_t i = 0; i < std::min(rows.size(), records.size()); ++i) {
        if (is_safe) {
          Pair(rows[i], records[i]);
        } else {
          match_.record_of_row[rows[i].number] = records[i].number;
          doubtful.emplace_back(&rows[i], &records[i]);
        }
      }
    });
    // Doubtful pairs vouch for each other, so none is undone until all have been looked at.
    for (const auto& [row, record] : doubtful) {
      if (HasItsNeighbour(row->number)) Pair(*row, *record);
    }
    for (const auto& [row, record] : doubtful) {
      if (row->number != kNoRecord) match_.record_of_row[row->number] = kNoRecord;
    }
    DropPaired();
  }

  void FindChanged() {
    if (rows_.empty()) return;
    for (Singles* side : {&rows_, &records_}) {
      std::ranges::sort(*side, {},
                        [](const Single& one) { return std::pair(one.name, one.number); });
    }
    const auto key = [](const Single& single) { return single.name; };
    ForEachGroup(rows_, records_, key, [&](Group rows, Group records) {
      for (size_t i = 0; i < std::min(rows.size(), records.size()); ++i) {
        if (rows[i].name != 0) match_.changed.emplace_back(rows[i].number, records[i].number);
      }
    });
  }

 private:
  // How many pairs of a row and a record have images of one size.
  struct Chances {
    double of_all = 0;
    double of_unpaired = 0;
  };

  Chances CountChances() {
    Chances chances;
    double most_unpaired = 0;
    ForEachGroup(rows_, records_, SizeOf, [&](Group rows, Group records) {
      if (rows.empty() || records.empty()) return;
      auto lone_rows = static_cast<double>(rows.size());
      auto lone_records = static_cast<double>(records.size());
      chances.of_all += lone_rows * lone_records;
      ForEachGroup(rows, records, ImageOf, [&](Group same_rows, Group same_records) {
        const auto pairs = static_cast<double>(std::min(same_rows.size(), same_records.size()));
        lone_rows -= pairs;
        lone_records -= pairs;
      });
      chances.of_unpaired += lone_rows * lone_records;
      most_unpaired = std::max(most_unpaired, lone_rows + lone_records);
    });
    // A false pair would itself have hidden one of each from those counts.
    chances.of_unpaired += most_unpaired;
    return chances;
  }

  bool HasItsNeighbour(size_t row) const {
    const std::vector<uint32_t>& records = match_.record_of_row;
    const auto follow = [&](size_t first) {
      return records[first] != kNoRecord && records[first + 1] != kNoRecord &&
             records[first] + 1 == records[first + 1];
    };
    return (row > 0 && follow(row - 1)) || (row + 1 < records.size() && follow(row));
  }

  void Pair(Single& row, Single& record) {
    match_.record_of_row[row.number] = record.number;
    row.number = record.number = kNoRecord;
  }

  void DropPaired() {
    for (Singles* side : {&rows_, &records_}) {
      std::erase_if(*side, [](const Single& single) { return single.number == kNoRecord; });
    }
  }

  Singles rows_;
  Singles records_;
  RecordMatch& match_;
};

void AddSingle(int64_t number, const Identity& identity, Singles& singles) {
  if (identity.image == 0) return;
  singles.push_back(
      {identity.image, static_cast<uint32_t>(identity.name), static_cast<uint32_t>(number)});
}

int64_t CountRecords(const std::vector<RecordRun>& runs) {
  int64_t count = 0;
  for (const RecordRun& run : runs) count += run.count;
  return count;
}

absl::StatusOr<Singles> UnmatchedRows(const PastRecords& past, const RecordMatch& match) {
  LADLE_ASSIGN_OR_RETURN(const std::string stored, past.read_identities());
  if (stored.size() != match.record_of_row.size() * kStoredIdentityBytes) {
    return absl::DataLossError("the file is damaged: it lacks identities");
  }
  Singles rows;
  rows.reserve(std::ranges::count(match.record_of_row, kNoRecord));
  for (int64_t row = 0; row < std::ssize(match.record_of_row); ++row) {
    if (match.record_of_row[row] == kNoRecord)
      AddSingle(row, LoadStoredIdentity(stored, row), rows);
  }
  return rows;
}

}  // namespace

absl::StatusOr<RecordMatch> FindRecords(const PastRecords& past, const RecordIdentities& today) {
  RecordMatch match = {std::vector(CountRecords(past.runs), kNoRecord)};
  const std::vector<RecordRun> unknown = MatchShards(past, today, match.record_of_row);
  if (unknown.empty() || std::ranges::count(match.record_of_row, kNoRecord) == 0) return match;

  LADLE_ASSIGN_OR_RETURN(Singles rows, UnmatchedRows(past, match));
  Singles records;
  records.reserve(CountRecords(unknown));
  LADLE_RETURN_IF_ERROR(today.Visit(past.kind, unknown, [&](int64_t record, const Identity& who) {
    AddSingle(record, who, records);
  }));
  const std::array sides = {&rows, &records};
  LADLE_RETURN_IF_ERROR(InParallel(sides.size(), sides.size(), [&](int64_t side) {
    std::ranges::sort(*sides[side]);
    return absl::OkStatus();
  }));
  Matcher matcher(std::move(rows), std::move(records), match);
  matcher.MatchByNameAndImage();
  matcher.MatchByImage();
  matcher.FindChanged();
  return match;
}

}  // namespace ladle
