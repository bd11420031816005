#include "core/scheduling/memory_budget.h"

#include "core/labels/recent.h"
#include "core/scheduling/memory_needs.h"
#include "core/scheduling/process_memory.h"
#include "tests/support/catalogs.h"

namespace ladle {
namespace {

using Reservation = MemoryBudget::Reservation;

struct Bystander : MemoryBudget::Holder {
  bool Review(MemoryBudget::Pressure) override { return true; }
};

class Budget : public testing::Test {
 protected:
  MemoryBudget::Claim Noting(size_t bytes) {
    return [this, bytes](absl::StatusOr<Reservation> grant) {
      if (grant.ok()) {
        granted.emplace(bytes, *std::move(grant));
      } else {
        refused.emplace(bytes, grant.status());
      }
    };
  }
  auto Claim(size_t bytes, size_t headroom = 0) {
    return budget->Queue(bytes, Noting(bytes), headroom);
  }
  auto ClaimScratch(size_t bytes) { return budget->QueueForScratch(bytes, Noting(bytes)); }

  size_t resident = 100;
  std::shared_ptr<MemoryBudget> budget =
      std::make_shared<MemoryBudget>(1000, [this] { return resident; });
  std::shared_ptr<Bystander> holder = std::make_shared<Bystander>();
  std::map<size_t, Reservation> granted;
  std::map<size_t, absl::Status> refused;
};

TEST_F(Budget, CountsWhatNobodyReservedButNothingTwice) {
  Reservation batch = budget->TryReserve(500, 0).value();
  batch.NoteResident(500);
  resident = 900;
  budget->Tend();
  EXPECT_EQ(budget->usage().other, 400);
  const int margin = 1000 / 16;
  EXPECT_FALSE(budget->TryReserve(101 - margin, 0));
  EXPECT_TRUE(budget->TryReserve(100 - margin, 0));
  EXPECT_TRUE(budget->MayKeep(0));
  resident = 1001;
  budget->Tend();
  EXPECT_FALSE(budget->MayKeep(0));
}

TEST_F(Budget, OnlyTheFirstBatchMayTakeTheMarginForNewClients) {
  EXPECT_TRUE(budget->TryReserve(900, 0));
  const Reservation first = budget->TryReserve(500, 0).value();
  const size_t margin = resident / 4;
  EXPECT_FALSE(budget->TryReserve(401 - margin, 0));
  EXPECT_TRUE(budget->TryReserve(400 - margin, 0));
}

TEST_F(Budget, TellsAPassingShortageFromAStreamThatCanNeverFit) {
  const absl::Status never = budget->Admit(10, 891, holder).status();
  EXPECT_TRUE(absl::IsResourceExhausted(never));
  EXPECT_FALSE(IsShortForNow(never));
  std::optional<Reservation> large = Must(budget->Admit(10, 880, holder));
  // Its own batch would fit, but no longer that of the first.
  EXPECT_TRUE(IsShortForNow(budget->Admit(11, 1, holder).status()));
  holder = std::make_shared<Bystander>();
  large.reset();
  EXPECT_TRUE(budget->Admit(11, 1, holder).ok());
}

TEST_F(Budget, GivesMoreThanOneBatchOnlyWithinAnEqualShare) {
  const Reservation first = Must(budget->Admit(0, 150, holder));
  EXPECT_TRUE(budget->TryReserve(150, 750));
  const Reservation second = Must(budget->Admit(0, 150, holder));
  EXPECT_TRUE(budget->TryReserve(150, 300));
  EXPECT_FALSE(budget->TryReserve(150, 450));
  EXPECT_FALSE(budget->MayKeep(600));
}

TEST_F(Budget, ServesTheQueueInOrderSoThatLargeBatchesGetTheirTurn) {
  std::optional<Reservation> held = budget->TryReserve(500, 0);
  auto abandoned = Claim(850);
  const auto large = Claim(800);
  const auto small = Claim(200);
  abandoned.reset();
  budget->Tend();
  EXPECT_TRUE(granted.empty());
  EXPECT_FALSE(budget->TryReserve(1, 0));
  EXPECT_FALSE(budget->MayKeep(0));
  held.reset();
  budget->Tend();
  EXPECT_EQ(granted.size(), 1);
  EXPECT_EQ(granted.erase(800), 1);
  budget->Tend();
  EXPECT_EQ(granted.erase(200), 1);
  EXPECT_EQ(budget->usage().batches, 0);
}

TEST_F(Budget, FeedsACacheOnlyWhileThatLeavesTwoOfTheLargestBatches) {
  const auto allowance = std::make_shared<std::atomic<int64_t>>(0);
  budget->FeedCache(allowance, 5000);
  EXPECT_EQ(*allowance, 900 * 3 / 4);
  const Reservation state = Must(budget->Admit(0, 300, holder));
  EXPECT_EQ(*allowance, 300);
  *allowance -= 300;
  resident += 300;
  budget->Tend();
  EXPECT_EQ(*allowance, 0);
}

TEST_F(Budget, NeverPromisesTheSameRoomToACacheAndToBatches) {
  const auto allowance = std::make_shared<std::atomic<int64_t>>(0);
  budget->FeedCache(allowance, 5000);
  *allowance -= 200;
  EXPECT_FALSE(budget->TryReserve(701, 0));
  const Reservation batch = budget->TryReserve(700, 0).value();
  EXPECT_LT(*allowance, 50);
}

TEST_F(Budget, ASampleGoesBeforeBatchesButWaitsOnlyForOtherScratch) {
  const Reservation batch = budget->TryReserve(400, 0).value();
  Reservation running;
  EXPECT_TRUE(budget->TryGrowScratch(running, 100));
  EXPECT_TRUE(budget->TryGrowScratch(running, 450));
  EXPECT_FALSE(budget->TryGrowScratch(running, 501));
  const auto next_batch = Claim(200);
  const auto sample = ClaimScratch(500);
  const auto larger_sample = ClaimScratch(501);
  EXPECT_FALSE(budget->TryGrowScratch(running, 451));
  running = {};
  budget->Tend();
  EXPECT_EQ(granted.size(), 1);
  EXPECT_TRUE(refused.empty());
  EXPECT_EQ(granted.erase(500), 1);
  budget->Tend();
  EXPECT_TRUE(refused.contains(501));
  EXPECT_TRUE(granted.contains(200));
}

TEST_F(Budget, HeadroomIsForAnyScratchButForNoBatch) {
  const auto first = Claim(100, 600);
  const auto second = Claim(150, 500);
  const auto never = Claim(101, 800);
  budget->Tend();
  EXPECT_EQ(granted.size(), 2);
  EXPECT_THAT(refused.at(101), FailsWith("--memory-budget"));
  EXPECT_FALSE(IsShortForNow(refused.at(101)));
  const size_t margin = resident / 4;
  EXPECT_FALSE(budget->TryReserve(51 - margin, 0));
  Reservation scratch;
  EXPECT_TRUE(budget->TryGrowScratch(scratch, 650));
  scratch = {};
  granted.at(100).EndHeadroom();
  EXPECT_TRUE(budget->TryReserve(150 - margin, 0));
  EXPECT_FALSE(budget->TryReserve(151 - margin, 0));
}

TEST_F(Budget, RefusesForGoodAnImageThatStillDoesNotFitWhenAllHaveMadeWay) {
  resident = 300;
  const auto claim = Claim(100, 700);
  for (; refused.empty(); budget->WaitForWork()) budget->Tend();
  EXPECT_THAT(refused.at(100), FailsWith("--memory-budget"));
  EXPECT_FALSE(IsShortForNow(refused.at(100)));
}

TEST_F(Budget, DoesNotCountScratchAgainAsItBecomesResident) {
  Reservation scratch;
  ASSERT_TRUE(budget->TryGrowScratch(scratch, 500));
  for (const auto& [total, other] : {std::pair{100, 100}, {600, 100}, {700, 200}}) {
    resident = total;
    budget->Tend();
    EXPECT_EQ(budget->usage().other, other);
  }
}

TEST_F(Budget, DropsWhatNobodyHoldsBeforeItRefusesAStream) {
  Recent<int> versions(2);
  const auto load = [&](const std::string& name) {
    return Must(versions.Get(name, [this]() -> absl::StatusOr<std::shared_ptr<int>> {
      resident += 300;
      return std::shared_ptr<int>(new int, [this](const int* value) {
        resident -= 300;
        delete value;
      });
    }));
  };
  load("unused");
  const std::shared_ptr<int> in_use = load("in use");
  budget->Tend();
  EXPECT_TRUE(budget->Admit(0, 300, holder).ok());
  EXPECT_EQ(resident, 700);
  EXPECT_TRUE(budget->Admit(0, 600, holder).ok());
  EXPECT_EQ(resident, 400);
  EXPECT_TRUE(IsShortForNow(budget->Admit(0, 601, holder).status()));
}

TEST(MemoryNeeds, CountArraysThatAreGoneByTheEnd) {
  const TempDir dir;
  const auto needs = [&](const std::string& overrides) {
    return Must(MemoryNeeds::Of(Must(BatchMaker::Create(PhotoPipeline(dir, overrides), {}))));
  };
  const MemoryNeeds plain = needs("");
  EXPECT_GE(needs("batch_transforms: [type_cast: {field: image, dtype: float64}, "
                  "type_cast: {field: image, dtype: int8}]")
                .batch,
            plain.batch + 4 * 32 * 32 * 3 * 9);
}

TEST(AvailableMemory, IsTheLowestLimitOnTheWayUpInEitherKindOfControlGroup) {
  const TempDir root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/pod/box", "sys/fs/cgroup/memory"}) {
    std::filesystem::create_directories(root.path() / folder);
  }
  EXPECT_GT(AvailableMemory(root.path()), ResidentBytes());
  root.Write("proc/self/cgroup", "0::/pod/box\n");
  root.Write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  root.Write("sys/fs/cgroup/pod/memory.max", "5000\n");
  EXPECT_EQ(AvailableMemory(root.path()), 5000);
  root.Write("proc/self/cgroup", "5:cpu:/pod\n4:memory:/as/the/host/sees/it\n");
  root.Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
  EXPECT_EQ(AvailableMemory(root.path()), 7000);
}

}  // namespace
}  // namespace ladle
