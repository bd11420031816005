#include "core/scheduling/stream.h"

#include <semaphore>

#include "absl/synchronization/notification.h"
#include "core/base/stopwatch.h"
#include "tests/support/catalogs.h"

namespace ladle {
namespace {

class Streams : public testing::Test {
 protected:
  void TearDown() override {
    if (stream != nullptr) stream->Close();
  }

  void Open(const std::string& overrides, int batches_that_fit) {
    BatchMaker maker = Must(BatchMaker::Create(PhotoPipeline(dir_, overrides), {}));
    batch_bytes = maker.layout().bytes;
    const StreamOptions options = {(batch_bytes + 4096) * batches_that_fit,
                                   [this] { ready_.release(); }, budget};
    stream = Must(Stream::Open(std::move(maker), pool_, options));
  }

  std::shared_ptr<const Batch> Wait() {
    for (;; ready_.acquire()) {
      if (auto batch = Must(stream->Next())) return batch;
    }
  }

  std::shared_ptr<MemoryBudget> budget = std::make_shared<MemoryBudget>();
  size_t batch_bytes = 0;
  std::shared_ptr<Stream> stream;

 private:
  TempDir dir_;
  std::counting_semaphore<> ready_{0};
  WorkerPool pool_{3};
};

TEST_F(Streams, HandsOverStepsInTheOrderAskedAndNonePastTheEnd) {
  Open("num_steps: 100", 3);
  for (const auto& [start, count] : {std::pair{7, 2}, {98, 50}, {500, 1}, {0, 1}}) {
    Must(stream->Request(start, count));
  }
  for (const int step : {7, 8, 98, 99, 0}) {
    EXPECT_FALSE(stream->Drained());
    EXPECT_EQ(Wait()->step, step);
  }
  EXPECT_TRUE(stream->Drained());
}

TEST_F(Streams, StartsNoStepUntilThereIsMemoryForIt) {
  Open("", 2);
  Must(stream->Request(0, 1'000'000));
  auto first = Wait();
  const auto second = Wait();
  EXPECT_EQ(budget->usage().batches / batch_bytes, 2);
  EXPECT_EQ(Must(stream->Next()), nullptr);
  const uint8_t* memory = first->memory.data();
  first.reset();
  EXPECT_EQ(Wait()->memory.data(), memory);
}

TEST_F(Streams, ABatchOutlivesItsStream) {
  Open("", 1);
  Must(stream->Request(0, 5));
  const auto batch = Wait();
  const std::string before(batch->payloads[0]);
  stream->Close();
  EXPECT_EQ(batch->payloads[0], before);
}

TEST_F(Streams, APausedStreamKeepsOnlyWhatIsInFlightAndMakesTheRestAgain) {
  Open("{transforms: [resize: {size: 300}], batch_transforms: [duplicate: {field: image, to: z}]}",
       2);
  Must(stream->Request(3, 4));
  auto half_sent = Wait();
  const std::vector<std::string> whole(half_sent->payloads.begin(), half_sent->payloads.end());
  const std::vector<std::string_view> in_flight = {half_sent->payloads.back().substr(70'001, 9000),
                                                   half_sent->payloads.rbegin()[1].substr(5, 100)};
  stream->Pause(half_sent->step);
  stream->Discard(*half_sent, in_flight);
  EXPECT_EQ(budget->usage().stalled, 9100);
  EXPECT_EQ(in_flight[0], whole.back().substr(70'001, 9000));
  EXPECT_EQ(in_flight[1], whole.rbegin()[1].substr(5, 100));
  EXPECT_EQ(half_sent->payloads.back().substr(500'000, 4), std::string(4, '\0'));
  half_sent.reset();

  stream->Resume();
  EXPECT_TRUE(std::ranges::equal(Wait()->payloads, whole));
  for (const int step : {4, 5, 6}) EXPECT_EQ(Wait()->step, step);
  EXPECT_TRUE(stream->Drained());
}

// Burns a fixed time a slice, and tells when it has had a number of them.
class Burner : public WorkerPool::Job {
 public:
  Burner(double slice_seconds, int goal) : slice_seconds_(slice_seconds), goal_(goal) {}

  void RunSlice() override {
    const Stopwatch stopwatch;
    while (stopwatch.Elapsed() < slice_seconds_) {
    }
    seconds += stopwatch.Elapsed();
    if (--goal_ == 0) done.Notify();
  }

  double seconds = 0;
  absl::Notification done;

 private:
  double slice_seconds_;
  int goal_;
};

TEST(WorkerPool, GivesCostlyAndCheapJobsEqualTime) {
  const auto costly = std::make_shared<Burner>(0.005, 60);
  const auto cheap = std::make_shared<Burner>(0.0002, 0);
  {
    WorkerPool pool(1);
    pool.Resume(cheap);
    pool.Resume(costly);
    costly->done.WaitForNotification();
  }
  EXPECT_NEAR(cheap->seconds / costly->seconds, 1, 0.5);
}

}  // namespace
}  // namespace ladle
