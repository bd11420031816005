#include "core/sampling/sampler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "core/sampling/apportion.h"
#include "core/sampling/permutation.h"

namespace ladle {
namespace {

using testing::ElementsAre;

std::vector<int64_t> Pass(const Order& order, int64_t pass) {
  std::vector<int64_t> records(order.num_records());
  for (int64_t i = 0; i < order.num_records(); ++i) {
    records[i] = order.RecordAt(pass * order.num_records() + i);
  }
  return records;
}

bool HoldsEachOnce(std::vector<int64_t> records) {
  std::ranges::sort(records);
  return std::ranges::equal(records, std::views::iota(int64_t{0}, std::ssize(records)));
}

TEST(Apportion, UsesExactDecimalsAndGivesTiesToTheEarlier) {
  EXPECT_THAT(Apportion(256, {1, 1}), ElementsAre(128, 128));
  EXPECT_THAT(Apportion(256, {1, 0.6}), ElementsAre(160, 96));
  EXPECT_THAT(Apportion(5, {1, 1}), ElementsAre(3, 2));
  EXPECT_THAT(Apportion(4, {1, 0.6}), ElementsAre(3, 1));
  EXPECT_THAT(Apportion(3, {1, 0.2}),
              ElementsAre(3, 0));  // In binary 0.2 is larger, and would win.
  EXPECT_THAT(Apportion(8, {1, 0, 1.0 / 3}), ElementsAre(6, 0, 2));
  EXPECT_THAT(Apportion(1 << 20, {1e-300, 1e6}), ElementsAre(0, 1 << 20));
}

TEST(Runs, HoldEachRecordOnceAPassWhereverItBeginsAndEnds) {
  for (int64_t records = 1; records < 90; ++records) {
    for (const Lanes lanes : {Lanes{1, 0}, {3, 5}, {7, -4}, {16, 0}}) {
      const Order order({records}, {.run_length = 4}, Rng(records), lanes);
      for (int pass = 0; pass < 9; ++pass) ASSERT_TRUE(HoldsEachOnce(Pass(order, pass))) << records;
    }
  }
}

TEST(Runs, GiveEachLaneNeighboursThroughoutAStretch) {
  constexpr int64_t kRecords = 1009;
  constexpr int64_t kLanes = 6;
  const Order order({kRecords}, {.run_length = 8}, Rng(1), {kLanes, 0});
  for (int64_t at = 0; at < 5 * kRecords; ++at) {
    if (at / kLanes % 8 == 7 || at / kRecords != (at + kLanes) / kRecords) continue;
    ASSERT_EQ(order.RecordAt(at + kLanes), (order.RecordAt(at) + 1) % kRecords) << at;
  }
}

TEST(Permutation, ReachesEveryOrderEquallyOften) {
  constexpr int kTrials = 24'000;
  std::map<std::array<int64_t, 4>, int> counts;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Permutation p(4, Rng(trial));
    ++counts[{p(0), p(1), p(2), p(3)}];
  }
  ASSERT_EQ(counts.size(), 24);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, kTrials / 24.0, 130);
}

TEST(Order, StoredOrderRepeats) {
  const Order order({2, 0, 1}, {.shuffle = false}, Rng(1));
  EXPECT_THAT(Pass(order, 5), ElementsAre(0, 1, 2));
}

TEST(Order, EveryPassIsNew) {
  for (const OrderOptions options : {OrderOptions{}, OrderOptions{true, 8, 2}}) {
    const Order order({20, 20, 20}, options, Rng(1));
    std::set<std::vector<int64_t>> passes;
    for (int pass = 0; pass < 50; ++pass) passes.insert(Pass(order, pass));
    EXPECT_EQ(passes.size(), 50);
  }
}

TEST(Order, WindowedOrderReadsFewShardsAtATime) {
  const std::vector<int64_t> pass =
      Pass(Order(std::vector<int64_t>(40, 100), {true, 50, 4}, Rng(1)), 0);
  for (size_t start = 0; start < pass.size(); start += 50) {
    std::set<int64_t> shards, offsets;
    for (size_t i = start; i < start + 50; ++i) {
      shards.insert(pass[i] / 100);
      offsets.insert(pass[i] % 100);
    }
    EXPECT_EQ(shards.size(), 4);
    EXPECT_LE(*offsets.rbegin() - *offsets.begin(), 13);
  }
}

SamplerOptions RandomOptions(Rng& rng, bool is_training) {
  SamplerOptions options = {.sources = {}, .is_training = is_training, .seed = rng.Bits()};
  if (rng.Chance(0.5)) options.order = {true, 1 + rng.Below(40), 1 + rng.Below(5)};
  std::vector<double> ratios;
  for (int s = rng.Below(4); s >= 0; --s) {
    std::vector<int64_t> sizes = {1 + rng.Below(30)};
    for (int more = rng.Below(6); more > 0; --more) sizes.push_back(rng.Below(30));
    options.sources.push_back({sizes});
    ratios.push_back(ratios.empty() ? 1 : rng.Below(50) / 10.0);
  }
  options.batch_samples = 1 + rng.Below(100);
  const std::vector<int> rows = Apportion(options.batch_samples, ratios);
  const double sum = std::reduce(ratios.begin(), ratios.end());
  EXPECT_EQ(std::reduce(rows.begin(), rows.end()), options.batch_samples);
  for (size_t s = 0; s < rows.size(); ++s) {
    EXPECT_LT(std::abs(rows[s] - options.batch_samples * ratios[s] / sum), 1);
    options.sources[s].samples = rows[s];
  }
  return options;
}

int64_t Records(const SamplerOptions::Source& source) {
  return std::reduce(source.shard_sizes.begin(), source.shard_sizes.end());
}

TEST(Sampler, BatchesHaveExactCountsAndPassesHaveEachRecordOnce) {
  Rng rng(1);
  for (int trial = 0; trial < 300; ++trial) {
    const SamplerOptions options = RandomOptions(rng, true);
    const Sampler sampler(options);
    const int64_t first_step = trial % 2 == 0 ? 0 : rng.Below(kMaxStep / 2);
    std::map<std::pair<int, int64_t>, std::vector<int64_t>> passes;
    for (int64_t step = first_step; step < first_step + 40; ++step) {
      int row = 0;
      for (int s = 0; s < std::ssize(options.sources); ++s) {
        for (int i = 0; i < options.sources[s].samples; ++i) {
          const Draw draw = *sampler.At(step, row++);
          ASSERT_EQ(draw.source, s);
          ASSERT_EQ(draw.position, step * options.sources[s].samples + i);
          passes[{s, draw.position / Records(options.sources[s])}].push_back(draw.record);
        }
      }
    }
    for (const auto& [key, records] : passes) {
      ASSERT_EQ(std::set(records.begin(), records.end()).size(), records.size());
      ASSERT_TRUE(std::ssize(records) < Records(options.sources[key.first]) ||
                  HoldsEachOnce(records));
    }
  }
}

TEST(Sampler, EvaluationGivesEachRecordOnceAndThenPadding) {
  Rng rng(2);
  for (int trial = 0; trial < 300; ++trial) {
    const SamplerOptions options = RandomOptions(rng, false);
    const Sampler sampler(options);
    const auto at = [&](int64_t i) {
      return sampler.At(i / options.batch_samples, i % options.batch_samples);
    };
    int64_t next = 0;
    for (int s = 0; s < std::ssize(options.sources); ++s) {
      std::vector<int64_t> records(Records(options.sources[s]));
      for (int64_t& record : records) {
        ASSERT_EQ(at(next)->source, s);
        record = at(next++)->record;
      }
      ASSERT_TRUE(HoldsEachOnce(records));
    }
    ASSERT_FALSE(at(next).has_value());
  }
}

}  // namespace
}  // namespace ladle
