#include "ladle/loader.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <set>

#include "absl/strings/substitute.h"
#include "core/batch/batch_maker.h"
#include "server/server.h"
#include "tests/support/catalogs.h"

namespace ladle {
namespace {

using client::Loader;
using testing::ElementsAre;

class CppLoader : public testing::Test {
 protected:
  std::unique_ptr<Server> StartServer(const std::string& listen = "127.0.0.1:0") {
    return Must(Server::Start(
        {.config_path = config_, .listen = listen, .metrics_listen = "", .threads = 2}));
  }

  // Unlike a free port, it stays this test's own while no server is on it.
  std::string socket() const { return "unix:" + (dir_.path() / "socket").string(); }

  // What the server computes for a client that cannot finish images.
  std::string Finished(const std::string& overrides, int64_t step) {
    const TempDir dir;
    const BatchMaker maker = Must(BatchMaker::Create(PhotoPipeline(dir, overrides), {}));
    Batch batch(maker.layout().bytes, maker.layout().rows);
    batch.step = step;
    for (int row = 0; row < maker.layout().rows; ++row) Must(maker.FillSample(batch, row));
    Must(maker.Complete(batch));
    return std::string(std::ranges::max(batch.payloads, {}, &std::string_view::size));
  }

  static std::string NextImages(Loader& loader) {
    client::Batch batch;
    EXPECT_TRUE(Must(loader.Next(batch)));
    const std::span<const char> bytes = batch.fields.at("image").values<char>();
    return {bytes.begin(), bytes.end()};
  }

 private:
  TempDir dir_;
  std::string config_ = WritePhotoConfig(dir_);
};

TEST_F(CppLoader, FinishesImagesExactlyAsTheServerWould) {
  const auto server = StartServer();
  for (const char* dtype : {"float32", "float16", "bfloat16", "float64"}) {
    for (const char* layout : {"hwc", "chw"}) {
      // Large enough for several chunks.
      const std::string overrides =
          absl::StrCat("{global_batch_size: 700, dtype: ", dtype, ", layout: ", layout, "}");
      const std::string expected = Finished(overrides, 0);
      for (const bool shared : {false, true}) {
        Loader loader = Must(Loader::Open({server->address()}, "train",
                                          {.overrides = overrides, .shared_memory = shared}));
        EXPECT_TRUE(NextImages(loader) == expected) << overrides;
      }
    }
  }
}

TEST_F(CppLoader, KeptBatchesAreLentUpToALimitAndOutliveTheServer) {
  std::vector<client::Batch> kept(20);
  {
    const auto server = StartServer();
    Loader loader = Must(Loader::Open({server->address()}, "train", {.prefetch = 2}));
    for (client::Batch& batch : kept) Must(loader.Next(batch));
  }
  EXPECT_TRUE(kept.front().fields.at("image").bytes.is_lent());
  EXPECT_FALSE(kept.back().fields.at("image").bytes.is_lent());
  for (const client::Batch& batch : kept) {
    const std::span<const char> bytes = batch.fields.at("image").values<char>();
    EXPECT_TRUE(std::string(bytes.begin(), bytes.end()) == Finished("", batch.step));
  }
}

TEST_F(CppLoader, AForkedChildsBatchIsItsOwn) {
  const auto server = StartServer();
  Loader loader = Must(Loader::Open({server->address()}, "train", {.prefetch = 2}));
  client::Batch batch;
  Must(loader.Next(batch));
  client::Bytes& image = batch.fields.at("image").bytes;
  const client::Bytes before = image;
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const pid_t child = fork();
  if (char go = 0; child == 0) _exit(read(ends[0], &go, 1) == 1 && image == before ? 0 : 1);
  std::ranges::fill(image, std::byte{0});
  for (int step = 1; step < 20; ++step) Must(loader.Next(batch));
  ASSERT_EQ(write(ends[1], ".", 1), 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  for (const int end : ends) close(end);
}

TEST_F(CppLoader, CanLeaveFinishingToTheCaller) {
  const auto server = StartServer();
  Loader loader = Must(Loader::Open({server->address()}, "train", {.finish = false}));
  client::Batch batch;
  Must(loader.Next(batch));
  const client::Array& image = batch.fields.at("image");
  EXPECT_EQ(image.dtype, v1::DATA_TYPE_UINT8);
  EXPECT_THAT(image.shape, ElementsAre(4, 32, 32, 3));
  EXPECT_FLOAT_EQ(image.finish->scale(0), 1.0F / 50);
}

TEST_F(CppLoader, ReadsAnEvaluationToItsEnd) {
  const auto server = StartServer();
  Loader loader = Must(Loader::Open(
      {server->address()}, "train",
      {.overrides = "{is_training: false, global_batch_size: 10}", .rank = 1, .world_size = 2}));
  client::Batch batch;
  ASSERT_TRUE(Must(loader.Next(batch)));
  EXPECT_THAT(batch.fields.at("label").values<int64_t>(), ElementsAre(1, 3, 5, 7, 9));
  ASSERT_TRUE(Must(loader.Next(batch)));
  EXPECT_THAT(batch.fields.at("index").values<int64_t>(), ElementsAre(11, -1, -1, -1, -1));
  EXPECT_THAT(batch.fields.at("valid").values<uint8_t>(), ElementsAre(1, 0, 0, 0, 0));
  EXPECT_FALSE(Must(loader.Next(batch)));
}

TEST_F(CppLoader, GoesOnAtTheSameStepWhenAReplicaStops) {
  auto first = StartServer();
  const auto second = StartServer();
  Loader loader =
      Must(Loader::Open({first->address(), second->address()}, "train", {.prefetch = 2}));
  for (int step = 0; step < 8; ++step) {
    if (step == 2) first.reset();
    EXPECT_TRUE(NextImages(loader) == Finished("", step)) << step;
  }
}

TEST_F(CppLoader, FollowsANameToANewReplica) {
  auto first = StartServer("127.0.0.2:0");
  const std::string port = first->address().substr(first->address().find(':'));
  std::atomic<const char*> ip = "127.0.0.2";
  const auto resolve = [&](const std::string&) { return std::vector<std::string>{ip.load()}; };
  Loader loader =
      Must(Loader::Open({"ladle.test" + port}, "train", {.prefetch = 1, .resolve = resolve}));
  EXPECT_TRUE(NextImages(loader) == Finished("", 0));
  const auto second = StartServer("127.0.0.3" + port);
  ip = "127.0.0.3";
  first.reset();
  for (int step = 1; step < 6; ++step) EXPECT_TRUE(NextImages(loader) == Finished("", step));
  EXPECT_GT(loader.wait_seconds(), 0);
}

TEST_F(CppLoader, SaysThatItWaitsAndGoesOnWhenAServerIsBack) {
  const std::string address = socket();
  auto server = StartServer(address);
  const auto restart = [&](const std::string& warning) {
    // A busy machine brings warnings of its own.
    if (server != nullptr) return;
    EXPECT_THAT(warning, testing::StartsWith("waiting up to 300 s for " + address));
    server = StartServer(address);
  };
  Loader loader = Must(Loader::Open({address}, "train", {.warn = restart}));
  server.reset();
  EXPECT_TRUE(NextImages(loader) == Finished("", 0));
}

TEST_F(CppLoader, GivesUpInMidStreamAndCanBeAskedAgain) {
  const std::string address = socket();
  auto server = StartServer(address);
  Loader loader = Must(Loader::Open({address}, "train", {.timeout = {}}));
  server.reset();
  client::Batch batch;
  EXPECT_THAT(loader.Next(batch), FailsWith("no answer from " + address));
  server = StartServer(address);
  EXPECT_TRUE(NextImages(loader) == Finished("", 0));
}

TEST_F(CppLoader, ResumesOnlyTheSamePlan) {
  const auto server = StartServer();
  const v1::Plan plan = Must(Loader::Open({server->address()}, "train")).plan();
  Loader resumed =
      Must(Loader::Open({server->address()}, "train", {.start_step = 9, .resume = plan}));
  EXPECT_TRUE(NextImages(resumed) == Finished("", 9));
  EXPECT_THAT(Loader::Open({server->address()}, "train", {.overrides = "seed: 4", .resume = plan}),
              FailsWith("seed was 0 and is now 4"));
}

constexpr char kMixed[] =
    "{global_batch_size: 12, sources: [{dataset: photos}, {dataset: photos, data_ratio: 1}]}";

v1::Switch RatioFrom(int64_t step, double ratio) {
  v1::Switch change;
  change.set_step(step);
  change.set_data_ratio(ratio);
  return change;
}

// Each batch's rows of the second source, and its records.
std::pair<std::vector<int>, std::vector<int64_t>> Read(Loader& loader, int steps) {
  std::pair<std::vector<int>, std::vector<int64_t>> seen;
  for (client::Batch batch; steps-- > 0 && Must(loader.Next(batch));) {
    seen.first.push_back(std::ranges::count(batch.fields.at("source").values<int32_t>(), 1));
    std::ranges::copy(batch.fields.at("index").values<int64_t>(), back_inserter(seen.second));
  }
  return seen;
}

TEST_F(CppLoader, SwitchesAtTheStepsAskedForAndResumesWithThoseToCome) {
  const auto server = StartServer();
  Loader loader = Must(Loader::Open({server->address()}, "train", {.overrides = kMixed}));
  Must(loader.Switch(RatioFrom(5, 5)));
  EXPECT_THAT(Read(loader, 1).first, ElementsAre(6));
  Must(loader.Switch(RatioFrom(3, 3)));
  Must(loader.Switch(RatioFrom(loader.step(), 2)));
  EXPECT_THAT(Read(loader, 1).first, ElementsAre(8));
  for (const int past : {0, 1}) {
    EXPECT_THAT(loader.Switch(RatioFrom(past, 1)), FailsWith("the next batch is step 2"));
  }

  Loader resumed = Must(Loader::Open({server->address()}, "train",
                                     {.overrides = kMixed,
                                      .start_step = loader.step(),
                                      .resume = loader.plan(),
                                      .resume_later = loader.later_plans()}));
  const auto rest = Read(loader, 5);
  EXPECT_THAT(rest.first, ElementsAre(8, 9, 9, 10, 10));
  EXPECT_EQ(Read(resumed, 5), rest);
  EXPECT_TRUE(resumed.later_plans().empty());
}

TEST_F(CppLoader, TakesUpAGrownPoolAtItsStep) {
  const TempDir dir;
  dir.Write("pool-b", PhotoShard(4));
  const std::string config = dir.Write("config.yaml", R"(
datasets: {pool: {input_path: pool-*, labels_dir: labels}}
pipelines: {train: {global_batch_size: 4, sources: [dataset: pool], transforms: [resize: {size: 4}]}}
)");
  const auto server = Must(Server::Start(
      {.config_path = config, .listen = "127.0.0.1:0", .metrics_listen = "", .threads = 2}));
  Loader loader = Must(Loader::Open({server->address()}, "train"));
  Loader undisturbed = Must(Loader::Open({server->address()}, "train"));
  const std::string first = NextImages(undisturbed);
  dir.Write("pool-a", PhotoShard(2));
  Must(server->ReloadConfig());
  v1::Switch change;
  change.set_step(1);
  change.set_num_records(6);
  Must(loader.Switch(change));

  Loader resumed =
      Must(Loader::Open({server->address()}, "train",
                        {.resume = loader.plan(), .resume_later = loader.later_plans()}));
  EXPECT_TRUE(NextImages(loader) == first);
  EXPECT_TRUE(NextImages(resumed) == first);
  EXPECT_EQ(loader.description().sources(0).num_records(), 6);
  EXPECT_TRUE(NextImages(resumed) == NextImages(loader));
}

TEST_F(CppLoader, SwitchesTheBatchSizeAndToAViewWithACount) {
  constexpr char kViews[] =
      "{global_batch_size: 6, transforms: [], views: {image: {count: 2, "
      "transforms: [random_crop: {size: 4}, normalize: {mean: [99, 9, 0], std: [50, 60, 7]}]}}}";
  const auto server = StartServer();
  Loader loader = Must(Loader::Open({server->address()}, "train"));
  v1::Switch change;
  change.set_overrides(kViews);
  Must(loader.Switch(change));
  EXPECT_TRUE(NextImages(loader) == Finished(kViews, 0));
  Loader resumed = Must(Loader::Open({server->address()}, "train",
                                     {.start_step = loader.step(), .resume = loader.plan()}));
  EXPECT_TRUE(NextImages(resumed) == Finished(kViews, 1));
}

TEST_F(CppLoader, RepeatsTheSwitchesThatCameBeforeItsStartStep) {
  const auto server = StartServer();
  const auto scheduled = [&](int64_t start_step) {
    Loader loader = Must(Loader::Open({server->address()}, "train",
                                      {.overrides = kMixed, .start_step = start_step}));
    Must(loader.Switch(RatioFrom(0, 5)));
    Must(loader.Switch(RatioFrom(1, 2)));
    Must(loader.Switch(RatioFrom(3, 3)));
    return loader;
  };
  Loader whole = scheduled(0);
  Loader late = scheduled(4);
  EXPECT_THAT(late.Switch(RatioFrom(2, 5)), FailsWith("in order"));
  Read(whole, 4);
  EXPECT_EQ(Read(late, 3), Read(whole, 3));
}

TEST_F(CppLoader, SwitchesAtReplicasOnlyIfTheyWouldResumeEachOthersPlans) {
  const TempDir dir;
  dir.Write("photos", PhotoShard(4));
  dir.Write("fewer", PhotoShard(3));
  const auto start = [&](const std::string& name, const std::string& pool) {
    const std::string config = dir.Write(name + ".yaml", absl::Substitute(R"(
datasets: {$0: {input_path: photos}, pool: {input_path: $1}}
pipelines:
  train:
    global_batch_size: 4
    sources: [dataset: $0, {dataset: pool, data_ratio: 0}]
    transforms: [resize: {size: 4}]
)",
                                                                          name, pool));
    return Must(Server::Start(
        {.config_path = config, .listen = "127.0.0.1:0", .metrics_listen = "", .threads = 1}));
  };
  const auto before = start("before", "fewer");
  const auto renamed = start("renamed", "fewer");
  const auto changed = start("changed", "photos");

  Loader alike = Must(Loader::Open({before->address(), renamed->address()}, "train"));
  Must(alike.Switch(RatioFrom(1, 1)));
  EXPECT_THAT(Read(alike, 3).first, ElementsAre(0, 2, 2));

  Loader apart = Must(Loader::Open({before->address(), changed->address()}, "train"));
  EXPECT_THAT(apart.Switch(RatioFrom(1, 1)), FailsWith("the switch gives other plans"));
}

TEST_F(CppLoader, WarnsOnceOfAReplicaThatKeepsRefusingTheSameThing) {
  const auto server = StartServer();
  const TempDir dir;
  dir.Write("photos", PhotoShard(1));
  const std::string config = dir.Write("config.yaml", R"(
datasets: {others: {input_path: photos}}
pipelines: {train: {global_batch_size: 1, sources: [dataset: others]}}
)");
  const auto other = Must(Server::Start(
      {.config_path = config, .listen = "127.0.0.1:0", .metrics_listen = "", .threads = 1}));
  std::vector<std::string> warnings;
  const auto note = [&](const std::string& warning) { warnings.push_back(warning); };
  Loader loader = Must(Loader::Open({server->address(), other->address()}, "train",
                                    {.overrides = kMixed, .warn = note}));
  for (int step = 1; step <= 4; ++step) Must(loader.Switch(RatioFrom(step, 1 + step % 2)));
  const std::string refusal = other->address() + " refuses what another replica accepts";
  EXPECT_THAT(warnings, testing::Contains(testing::StartsWith(refusal)));
  EXPECT_EQ(std::set(warnings.begin(), warnings.end()).size(), warnings.size());
}

TEST_F(CppLoader, KeepsSayingThatItWaitsForAServerToStart) {
  std::unique_ptr<Server> server;
  int warnings = 0;
  const auto start_at_the_third = [&](const std::string&) {
    if (++warnings == 3) server = StartServer(socket());
  };
  Must(Loader::Open({socket()}, "train",
                    {.timeout = std::chrono::seconds(30),
                     .warn = start_at_the_third,
                     .stall_timeout = std::chrono::seconds(4)}));
}

TEST_F(CppLoader, IsOfNoUseToAForkedChildWhichLeavesItWorking) {
  const auto server = StartServer();
  std::optional<Loader> loader = Must(Loader::Open({server->address()}, "train", {.prefetch = 1}));
  EXPECT_TRUE(NextImages(*loader) == Finished("", 0));
  const pid_t child = fork();
  if (child == 0) {
    // A hang ends as a failure.
    alarm(30);
    client::Batch batch;
    const bool refused = absl::IsFailedPrecondition(loader->Next(batch).status()) &&
                         absl::IsFailedPrecondition(loader->Switch(RatioFrom(5, 1))) &&
                         absl::IsFailedPrecondition(Loader::Open({socket()}, "train").status());
    loader.reset();
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  ASSERT_EQ(status, 0);
  for (int step = 1; step < 6; ++step) EXPECT_TRUE(NextImages(*loader) == Finished("", step));
}

TEST_F(CppLoader, GivesUpWhenNoServerAnswers) {
  EXPECT_THAT(Loader::Open({socket()}, "train", {.timeout = std::chrono::milliseconds(300)}),
              FailsWith("no answer from " + socket()));
}

}  // namespace
}  // namespace ladle
