#include <algorithm>
#include <numeric>
#include <random>

#include "core/batch/describe.h"
#include "core/labels/label_writer.h"
#include "tests/support/batches.h"

namespace ladle {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

constexpr int kClasses = 3;
// A teacher's probabilities, by record.
using Scores = std::map<int64_t, std::vector<float>>;

// Leaves a few records unscored. Many confidences tie, and the classes differ in size.
Scores RandomScores(unsigned seed) {
  std::mt19937 random(seed);
  Scores scores;
  for (int record = 0; record < TestCatalog::kPoolRecords; ++record) {
    if (random() % 8 == 0) continue;
    const float confidence = (8 + random() % 8) / 16.F;
    scores[record].assign(kClasses, (1 - confidence) / 2);
    scores[record][std::min<int>(random() % 5, kClasses - 1)] = confidence;
  }
  return scores;
}

int TopClass(const std::vector<float>& row) { return std::ranges::max_element(row) - row.begin(); }

class Labels : public testing::Test, public TestCatalog {
 protected:
  std::shared_ptr<VersionStore> store() { return Must(catalog().FindVersions("pool")); }
  LabelWriter Open(LabelWriterOptions options) {
    return Must(LabelWriter::Open(store(), std::move(options)));
  }

  static absl::Status Add(LabelWriter& writer, const Scores& scores) {
    std::vector<int64_t> index;
    std::vector<float> probabilities;
    for (const auto& [record, row] : scores) {
      index.push_back(record);
      probabilities.insert(probabilities.end(), row.begin(), row.end());
    }
    return writer.Add({index, probabilities, {}});
  }

  v1::LabelVersionInfo Publish(LabelWriterOptions options, const Scores& scores) {
    LabelWriter writer = Open(std::move(options));
    Must(Add(writer, scores));
    return Must(writer.Close());
  }

  // A pipeline on the pool, with these `labels`.
  static std::string Student(std::string_view labels, int rows = 1, std::string_view more = "") {
    return absl::StrCat("{global_batch_size: ", rows, ", num_classes: ", kClasses, ", ", more,
                        "sources: [{dataset: pool, labels: {", labels, "}}]}");
  }

  // One whole pass over what `labels` selects, as one batch.
  Arrays OnePass(std::string_view labels, std::string_view more = "") {
    const v1::PipelineDescription description = Must(Describe(Must(Build(Student(labels))), 0, 1));
    return Step(Student(labels, description.sources(0).selection().pass_records(), more));
  }
};

TEST_F(Labels, AVersionDoesNotDependOnWhoWroteWhichRowsOrWhen) {
  const Scores scores = RandomScores(0);
  const v1::LabelVersionInfo expected = Publish({.version = "at-once"}, scores);
  EXPECT_EQ(expected.num_scored(), scores.size());
  for (unsigned seed = 0; seed < 4; ++seed) {
    std::mt19937 random(seed);
    const std::string version = absl::StrCat("v", seed);
    const int world_size = 2 + seed;
    std::vector<LabelWriter> writers;
    writers.reserve(world_size);
    for (int rank = 0; rank < world_size; ++rank)
      writers.push_back(Open({version, rank, world_size}));
    std::vector<Scores> parts(8);
    for (const auto& row : scores) {
      // Some rows are sent twice, as after a lost answer.
      for (int copies = 1 + random() % 2; copies > 0; --copies) parts[random() % 8].insert(row);
    }
    for (const Scores& part : parts) Must(Add(writers[random() % world_size], part));
    std::ranges::shuffle(writers, random);
    for (LabelWriter& writer : writers) {
      EXPECT_THAT(Build(Student("version: " + version)), FailsWith("is not published yet"));
      EXPECT_EQ(Must(writer.Close()).published(), &writer == &writers.back());
    }
    EXPECT_EQ(store()->Describe(version).hash(), expected.hash()) << seed;
  }
}

TEST_F(Labels, AWriterGoesOnAtAnotherServerUnlessItsDraftWasDeleted) {
  LabelWriter first = Open({.version = "v"});
  Must(Add(first, {{1, {1, 0, 0}}}));
  Must(first.Flush());
  Restart();
  EXPECT_EQ(Publish({.version = "v", .draft_id = first.draft_id()}, {{2, {0, 1, 0}}}).num_scored(),
            2);

  LabelWriter second = Open({.version = "w"});
  Must(Add(second, {{1, {1, 0, 0}}}));
  Must(store()->Delete("w"));
  EXPECT_THAT(LabelWriter::Open(store(), {.version = "w", .draft_id = second.draft_id()}),
              FailsWith("deleted"));
}

TEST_F(Labels, OneBadRowRefusesAllThatCameWithIt) {
  LabelWriter writer = Open({.version = "v"});
  Must(Add(writer, {{1, {1, 0, 0}}}));
  EXPECT_THAT(Add(writer, {{0, {1, 0, 0}}, {40, {1, 0, 0}}}), FailsWith("index 40 is unknown"));
  EXPECT_THAT(Add(writer, {{0, {1, 0, 0}}, {2, {3, -1, 0}}}), FailsWith("softmax"));
  EXPECT_THAT(Add(writer, {{0, {1, 0, 0}}, {2, {NAN, 0, 0}}}), FailsWith("index 2: "));
  EXPECT_THAT(Add(writer, {{0, {1, 0, 0}}, {1, {0, 1, 0}}}), FailsWith("index 1 conflicts"));
  EXPECT_EQ(Must(writer.Close()).num_scored(), 1);
}

TEST_F(Labels, APublishedVersionAcceptsOnlyWhatItAlreadySays) {
  const std::string hash = Publish({.version = "v"}, {{1, {1, 0, 0}}}).hash();
  EXPECT_EQ(Publish({.version = "v"}, {{1, {1, 0, 0}}}).hash(), hash);
  LabelWriter writer = Open({.version = "v"});
  EXPECT_THAT(Add(writer, {{1, {0, 1, 0}}}), FailsWith("cannot change"));
  EXPECT_THAT(Add(writer, {{2, {1, 0, 0}}}), FailsWith("cannot change"));
}

TEST_F(Labels, APlanIsRefusedOnceItsVersionHasBeenWrittenAgainDifferently) {
  Publish({.version = "v"}, RandomScores(0));
  const v1::Plan plan = Must(Build(Student("version: v")))->plan();
  for (const unsigned seed : {1, 0}) {
    Must(store()->Delete("v"));
    Publish({.version = "v"}, RandomScores(seed));
    EXPECT_EQ(absl::IsFailedPrecondition(catalog().Build(plan).status()), seed != 0);
  }
}

TEST_F(Labels, ASelectionKeepsTheMostConfidentOfEachClassWithTheTeachersLabels) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    const Scores scores = RandomScores(seed);
    Publish({.version = absl::StrCat("v", seed)}, scores);
    const float threshold = (8 + seed % 4) / 16.F;
    const size_t per_class = 2 + seed;

    std::map<int, std::vector<std::pair<float, int64_t>>> ranked;
    for (const auto& [record, row] : scores) {
      const float confidence = std::ranges::max(row);
      if (confidence >= threshold) ranked[TopClass(row)].emplace_back(-confidence, record);
    }
    std::vector<double> expected;
    for (auto& [label, records] : ranked) {
      std::ranges::sort(records);
      records.resize(std::min(records.size(), per_class));
      for (const auto& [confidence, record] : records) expected.push_back(record);
    }

    const Arrays pass = OnePass(absl::StrCat("version: v", seed, ", min_confidence: ", threshold,
                                             ", per_class: ", per_class));
    EXPECT_THAT(pass.at("index").values, testing::UnorderedElementsAreArray(expected)) << seed;
    for (size_t row = 0; row < pass.at("index").values.size(); ++row) {
      const std::vector<float>& score = scores.at(pass.at("index").values[row]);
      EXPECT_EQ(pass.at("label").values[row], TopClass(score));
      EXPECT_EQ(pass.at("confidence").values[row], std::ranges::max(score));
    }
  }
}

TEST_F(Labels, BalanceRepeatsTheMostConfidentUntilTheClassesAreEven) {
  Publish({.version = "v"}, {{0, {0.6, 0.4, 0}},
                             {1, {0.9, 0.1, 0}},
                             {2, {0, 0, 1}},
                             {3, {0, 0, 1}},
                             {4, {0, 0, 1}},
                             {5, {0, 0, 1}},
                             {6, {0, 0, 1}}});
  EXPECT_THAT(OnePass("version: v, balance: true").at("index").values,
              testing::UnorderedElementsAre(0, 0, 1, 1, 1, 2, 3, 4, 5, 6));
}

TEST_F(Labels, ALargerRandomSubsetContainsASmallerWhateverThePipelinesSeed) {
  Scores scores;
  for (int record = 0; record < kPoolRecords; ++record) {
    scores.try_emplace(record, kClasses).first->second[record % kClasses] = 1;
  }
  Publish({.version = "v"}, scores);
  std::vector<double> smaller;
  for (const int size : {1, 2, 4}) {
    const std::vector<double> subset = OnePass(absl::StrCat("version: v, subset_per_class: ", size),
                                               absl::StrCat("seed: ", size, ", "))
                                           .at("index")
                                           .values;
    EXPECT_EQ(subset.size(), size * kClasses);
    EXPECT_THAT(subset, testing::IsSupersetOf(smaller));
    smaller = subset;
  }
}

TEST_F(Labels, SoftTargetsSpreadWhatTheTopClassesLeaveOver) {
  const Scores scores = {{7, {0.1, 0.6, 0.3}}};
  Publish({.version = "all"}, scores);
  Publish({.version = "top", .top_k = 1}, scores);
  EXPECT_THAT(OnePass("version: all", "soft_targets: {}, ").at("target").values,
              Pointwise(DoubleNear(1e-6), {0.1, 0.6, 0.3}));
  const Arrays pass = OnePass("version: top", "soft_targets: {}, ");
  EXPECT_THAT(pass.at("index").values, ElementsAre(7));
  EXPECT_THAT(pass.at("target").values, Pointwise(DoubleNear(1e-6), {0.2, 0.6, 0.2}));
}

}  // namespace
}  // namespace ladle
