#include "core/sampling/order.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "core/sampling/permutation.h"

namespace ladle {
namespace {

enum Purpose : uint64_t { kRecords, kShards, kWindows, kRuns };

}  // namespace

Order::Order(const std::vector<int64_t>& shard_sizes, const OrderOptions& options, Rng rng,
             Lanes lanes)
    : options_(options), rng_(rng), lanes_(lanes) {
  for (const int64_t size : shard_sizes) {
    if (size > 0) shards_.push_back({num_records_, size});
    num_records_ += size;
  }
}

int64_t Order::RecordAt(int64_t position) const {
  const int64_t pass = position / num_records_;
  const int64_t offset = position % num_records_;
  if (!options_.shuffle) return offset;
  const Rng rng = rng_.Fork(pass);
  if (options_.run_length > 1) {
    const Lanes lanes = {lanes_.count, lanes_.start + pass * num_records_};
    return RecordInRuns(num_records_, options_.run_length, lanes, rng.Fork(kRuns), offset);
  }
  if (options_.window_records == 0) return Permutation(num_records_, rng.Fork(kRecords))(offset);

  const int64_t start = offset - offset % options_.window_records;
  const Permutation within_window(std::min(options_.window_records, num_records_ - start),
                                  rng.Fork(kWindows).Fork(start));
  return InterleavedAt(*ShardOrderOf(pass), start + within_window(offset - start));
}

std::shared_ptr<const Order::ShardOrder> Order::ShardOrderOf(int64_t pass) const {
  const absl::MutexLock lock(mu_);
  std::shared_ptr<const ShardOrder>& recent = recent_[pass % 2];
  if (recent == nullptr || recent->pass != pass) {
    ShardOrder order = {.pass = pass, .shards = {}, .group_starts = {}};
    const Permutation permutation(std::ssize(shards_), rng_.Fork(pass).Fork(kShards));
    for (int64_t i = 0, start = 0; i < std::ssize(shards_); ++i) {
      if (i % options_.cycle_length == 0) order.group_starts.push_back(start);
      start += order.shards.emplace_back(shards_[permutation(i)]).size;
    }
    recent = std::make_shared<ShardOrder>(std::move(order));
  }
  return recent;
}

// A group is read in turns; each turn takes the next record of every shard that still has one.
int64_t Order::InterleavedAt(const ShardOrder& order, int64_t offset) const {
  const auto start = std::prev(std::ranges::upper_bound(order.group_starts, offset));
  offset -= *start;
  std::span<const Shard> group = order.shards;
  group = group.subspan((start - order.group_starts.begin()) * options_.cycle_length);
  group = group.first(std::min<size_t>(group.size(), options_.cycle_length));

  const auto records_before = [&](int64_t turn) {
    int64_t count = 0;
    for (const Shard& shard : group) count += std::min(shard.size, turn);
    return count;
  };
  const int64_t turn = *std::ranges::partition_point(
      std::views::iota(int64_t{0}, offset + 1),
      [&](int64_t candidate) { return records_before(candidate + 1) <= offset; });
  auto unfinished = group | std::views::filter([&](Shard shard) { return shard.size > turn; });
  return std::next(unfinished.begin(), offset - records_before(turn))->first_record + turn;
}

}  // namespace ladle
