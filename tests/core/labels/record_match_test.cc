#include "core/labels/record_match.h"

#include <algorithm>
#include <random>
#include <set>

#include "core/base/random.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/listed_identities.h"

namespace ladle {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Pair;

using Identities = std::vector<Identity>;

constexpr uint64_t kOneSize = uint64_t{3000} << 32;

std::vector<ShardMark> MarksOf(const Identities& records, int64_t shard_records) {
  std::vector<ShardMark> marks;
  for (int64_t i = 0; shard_records > 0 && i < std::ssize(records); ++i) {
    if (i % shard_records == 0) marks.emplace_back();
    marks.back().content =
        Scramble(Scramble(marks.back().content + records[i].name) + records[i].image);
    ++marks.back().records;
  }
  return marks;
}

// Only the records of `runs` have rows, or without any, all.
RecordMatch Match(const Identities& before, const Identities& now, int64_t shard_records = 0,
                  std::vector<RecordRun> runs = {}) {
  if (runs.empty()) runs = {{0, std::ssize(before)}};
  std::string stored;
  for (const RecordRun& run : runs) {
    for (int64_t i = run.first; i < run.end(); ++i) AppendStored(before[i], stored);
  }
  const PastRecords past = {{}, runs, MarksOf(before, shard_records), [&] { return stored; }};
  return FindRecords(past, ListedIdentities(now, MarksOf(now, shard_records))).value();
}

// Each has a name and an image of its own, and all the images have one size.
Identities Numbered(uint64_t first, uint64_t count) {
  Identities records;
  for (uint64_t i = first; i < first + count; ++i) records.push_back({i, kOneSize + i});
  return records;
}

void ChangeAtRandom(Identities& records, std::mt19937& random, uint64_t& unused) {
  const auto any = [&] { return records.begin() + random() % records.size(); };
  switch (random() % 8) {
    case 0:
      records.insert(any(), {random() % 9, kOneSize + unused++});
      break;
    case 1:
      records.erase(any());
      break;
    case 2:
      any()->name = random() % 9;
      break;
    case 3:
      any()->image = kOneSize + unused++;
      break;
    case 4:
      std::swap(any()->image, any()->image);
      break;
    case 5:
      records.push_back(*any());
      break;
    case 6:
      std::rotate(records.begin(), records.begin() + 4, records.end());
      break;
    default:
      std::shuffle(any(), records.end(), random);
  }
}

TEST(FindRecords, FindsEachImageThatIsLeftAndNoOtherThroughAnyChanges) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    uint64_t unused = 100;
    Identities before = Numbered(1, 32);
    for (int i = 0; i < 8; ++i) ChangeAtRandom(before, random, unused);
    Identities now = before;
    for (unsigned i = 0; i < seed % 12; ++i) ChangeAtRandom(now, random, unused);
    std::vector<RecordRun> runs;
    std::vector<uint64_t> images_of_rows;
    for (int64_t first = 0; first + 7 < std::ssize(before); first = runs.back().end() + seed % 3) {
      runs.push_back({first, static_cast<int64_t>(random() % 7 + 1)});
      for (int64_t i = first; i < runs.back().end(); ++i) images_of_rows.push_back(before[i].image);
    }

    const RecordMatch match = Match(before, now, seed % 2 * 4, runs);
    std::set<uint32_t> taken;
    std::set<uint64_t> lost;
    for (size_t row = 0; row < images_of_rows.size(); ++row) {
      const uint32_t record = match.record_of_row.at(row);
      if (record == kNoRecord) {
        lost.insert(images_of_rows[row]);
        continue;
      }
      EXPECT_EQ(now.at(record).image, images_of_rows[row]);
      EXPECT_TRUE(taken.insert(record).second);
    }
    // In a shard that is still there, a copy that had no row stays without one.
    for (uint32_t record = 0; seed % 2 == 0 && record < now.size(); ++record) {
      EXPECT_TRUE(taken.contains(record) || !lost.contains(now[record].image));
    }
  }
}

TEST(FindRecords, TellsAChangedImageFromOneThatIsGone) {
  const RecordMatch match = Match({{1, 11}, {2, 12}, {0, 13}}, {{0, 23}, {2, 22}});
  EXPECT_THAT(match.record_of_row, Each(kNoRecord));
  EXPECT_THAT(match.changed, ElementsAre(Pair(1, 1)));
}

TEST(FindRecords, NeverMatchesBadRecords) {
  EXPECT_THAT(Match({{1, 0}, {0, 0}}, {{1, 0}, {0, 0}}).record_of_row, Each(kNoRecord));
}

TEST(FindRecords, NamesTellImagesWithOneChecksumApart) {
  EXPECT_THAT(Match({{1, 7}, {2, 7}}, {{2, 7}, {1, 7}}).record_of_row, ElementsAre(1, 0));
}

TEST(FindRecords, AChecksumAloneIsNotEnoughAmongManyStrangers) {
  for (const uint64_t strangers : {100, 300}) {
    Identities now = Numbered(1000, strangers);
    now[50].image = kOneSize + 8;
    const RecordMatch match = Match(Numbered(1, strangers), now);
    EXPECT_EQ(match.record_of_row[7], strangers == 100 ? 50 : kNoRecord);
  }
}

TEST(FindRecords, NeighboursThatWereRenamedTogetherAreFoundAmongManyStrangers) {
  Identities now = Numbered(1000, 300);
  now[50].image = kOneSize + 8;
  now[51].image = kOneSize + 9;
  const RecordMatch match = Match(Numbered(1, 300), now);
  EXPECT_THAT(std::span(match.record_of_row).subspan(6, 4),
              ElementsAre(kNoRecord, 50, 51, kNoRecord));
}

TEST(FindRecords, ARenamedPoolLosesOnlyTheImagesThatMayJustShareAChecksum) {
  Identities before = Numbered(1, 300);
  before[200].image = before[100].image;
  Identities now(before.rbegin(), before.rend());
  for (Identity& record : now) record.name += 1000;
  const RecordMatch match = Match(before, now);
  for (uint32_t row = 0; row < 300; ++row) {
    EXPECT_EQ(match.record_of_row[row], row == 100 || row == 200 ? kNoRecord : 299 - row);
  }
}

}  // namespace
}  // namespace ladle
