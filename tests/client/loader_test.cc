#include "ladle/loader.h"

#include <cstring>

#include "core/batch/batch_maker.h"
#include "server/server.h"
#include "tests/support/catalogs.h"

namespace ladle {
namespace {

using client::Loader;
using testing::ElementsAre;

class CppLoader : public testing::Test {
 protected:
  std::unique_ptr<Server> StartServer() {
    return Must(Server::Start(
        {.config_path = config_, .listen = "127.0.0.1:0", .metrics_listen = "", .threads = 2}));
  }

  // What the server computes for a client that cannot finish images.
  std::string Finished(const std::string& overrides, int64_t step) {
    const TempDir dir;
    const BatchMaker maker = Must(BatchMaker::Create(PhotoPipeline(dir, overrides), {}));
    Batch batch(maker.layout().bytes, maker.layout().rows);
    batch.step = step;
    for (int row = 0; row < maker.layout().rows; ++row) Must(maker.FillSample(batch, row));
    Must(maker.Complete(batch));
    return std::string(batch.payloads[0]);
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
      Loader loader = Must(Loader::Open({server->address()}, "train", {.overrides = overrides}));
      EXPECT_TRUE(NextImages(loader) == Finished(overrides, 0)) << overrides;
    }
  }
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

TEST_F(CppLoader, ResumesOnlyTheSamePlan) {
  const auto server = StartServer();
  const v1::Plan plan = Must(Loader::Open({server->address()}, "train")).plan();
  Loader resumed =
      Must(Loader::Open({server->address()}, "train", {.start_step = 9, .resume = plan}));
  EXPECT_TRUE(NextImages(resumed) == Finished("", 9));
  EXPECT_THAT(Loader::Open({server->address()}, "train", {.overrides = "seed: 4", .resume = plan}),
              FailsWith("seed was 0 and is now 4"));
}

TEST_F(CppLoader, GivesUpWhenNoServerAnswers) {
  const std::string address = StartServer()->address();
  EXPECT_THAT(Loader::Open({address}, "train", {.timeout = std::chrono::milliseconds(300)}),
              FailsWith("no answer from " + address));
}

}  // namespace
}  // namespace ladle
