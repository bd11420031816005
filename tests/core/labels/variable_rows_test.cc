#include <map>
#include <random>

#include "core/labels/label_writer.h"
#include "tests/support/batches.h"

namespace ladle {
namespace {

using Rows = std::map<int64_t, std::string>;

// Leaves some records unscored, and some rows empty.
Rows RandomRows(unsigned seed, size_t max_bytes) {
  std::mt19937 random(seed);
  Rows rows;
  for (int record = 0; record < TestCatalog::kPoolRecords; ++record) {
    if (random() % 8 == 0) continue;
    const size_t bytes = random() % 8 == 0 ? 0 : random() % max_bytes;
    rows[record] = std::string(bytes, static_cast<char>(record));
  }
  return rows;
}

class VariableRows : public testing::Test, public TestCatalog {
 protected:
  // Each row comes from a random rank, in a random order, and some come twice.
  v1::LabelVersionInfo Publish(const std::string& version, const Rows& rows, int ranks) {
    std::mt19937 random(ranks);
    std::vector<LabelWriter> writers;
    writers.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      writers.push_back(Must(LabelWriter::Open(
          store(), {.version = version, .rank = rank, .world_size = ranks, .num_classes = 1})));
    }
    std::vector<int64_t> index;
    for (const auto& [record, bytes] : rows) index.insert(index.end(), 1 + random() % 2, record);
    std::ranges::shuffle(index, random);
    for (const int64_t record : index) {
      LabelWriter& writer = writers[random() % ranks];
      Must(writer.AddOpaque(v1::LABEL_KIND_MASKS, {&record, 1},
                            [&](size_t, int) { return OpaqueRow{{0, 1}, rows.at(record)}; }));
      if (random() % 4 == 0) Must(writer.Flush());
    }
    v1::LabelVersionInfo info;
    for (LabelWriter& writer : writers) info = Must(writer.Close());
    return info;
  }

  void ExpectToHold(const std::string& name, const Rows& rows) {
    const auto version = Must(store()->Open(name));
    for (int record = 0; record < kPoolRecords; ++record) {
      ASSERT_EQ(version->HasRow(record), rows.contains(record));
      if (!rows.contains(record)) continue;
      EXPECT_TRUE(Must(version->ReadOpaque(record)) == rows.at(record)) << record;
    }
  }

  std::shared_ptr<VersionStore> store() { return Must(catalog().FindVersions("pool")); }
};

TEST_F(VariableRows, AVersionDoesNotDependOnWhoWroteWhichRowsOrWhen) {
  const Rows rows = RandomRows(0, 300);
  const std::string hash = Publish("alone", rows, 1).hash();
  ExpectToHold("alone", rows);
  for (const int ranks : {2, 3, 5})
    EXPECT_EQ(Publish(absl::StrCat(ranks), rows, ranks).hash(), hash);
}

TEST_F(VariableRows, MoreThanFitsInMemoryAtOnceIsPublishedWhole) {
  const Rows rows = RandomRows(1, (220 << 20) / kPoolRecords);
  EXPECT_GT(Publish("large", rows, 2).bytes(), 65 << 20);
  ExpectToHold("large", rows);
}

}  // namespace
}  // namespace ladle
