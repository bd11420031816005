#include "ladle/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace ladle::client {
namespace {

constexpr double kTick = 0.01;

// Makes the steps asked of it one after another, and sends each in one tick.
struct FakeServer : Lane {
  int ticks = 1;
  bool frozen = false;
  bool dead = false;
  int work = 0;
  int made = 0;
  int kept = 0;
};

// Plays a schedule out on a simulated clock.
class Simulation {
 public:
  Simulation(const std::vector<int>& ticks, int window, int trainer_ticks = 0)
      : servers(ticks.size()),
        window_(window),
        trainer_ticks_(trainer_ticks),
        schedule_(0, 1 << 30, window) {
    std::vector<Lane*> lanes;
    for (size_t i = 0; i < ticks.size(); ++i) {
      servers[i].ticks = ticks[i];
      servers[i].trusted = true;
      lanes.push_back(&servers[i]);
    }
    schedule_.set_lanes(lanes);
  }

  // Returns the steps that the trainer took.
  int64_t Run(double seconds) {
    const int64_t first = schedule_.next_step();
    for (const int end = tick_ + seconds / kTick; tick_ < end;) {
      ++tick_;
      for (FakeServer& server : servers) Serve(server);
      EXPECT_LE(held_.size(), window_ + 1);
      if (tick_ >= busy_until_) Train();
    }
    return schedule_.next_step() - first;
  }

  std::vector<FakeServer> servers;
  double longest_stall = 0;

 private:
  void Train() {
    schedule_.Assign(tick_ * kTick);
    longest_stall = std::max(longest_stall, (tick_ - busy_until_) * kTick);
    if (held_.erase(schedule_.next_step()) == 0) return;
    schedule_.Take();
    busy_until_ = tick_ + trainer_ticks_;
  }

  void Serve(FakeServer& server) {
    const double now = tick_ * kTick;
    if (server.dead && !server.queue.empty()) {
      server.work = 0;
      Schedule::Fail(server, absl::UnavailableError(""), now);
    }
    // The header has come, so the client goes on to wait for the rest.
    if (server.frozen && server.held_since) schedule_.Admit(server, now);
    if (server.frozen || server.queue.empty()) return;
    server.work = std::min(server.work + 1, std::min<int>(server.queue.size(), 2) * server.ticks);
    const int64_t step = server.queue.front();
    if (server.work < server.ticks) return;
    if (schedule_.Admit(server, now) == Schedule::Verdict::kWait) return;
    server.work -= server.ticks;
    ++server.made;
    if (!schedule_.Finish(server, now)) return;
    EXPECT_TRUE(held_.insert(step).second);
    ++server.kept;
  }

  int window_;
  int trainer_ticks_;
  Schedule schedule_;
  std::set<int64_t> held_;
  int tick_ = 0;
  int busy_until_ = 0;
};

TEST(Schedule, SpeedGrowsWithTheReplicasWhateverTheWindow) {
  for (const int window : {1, 3, 64}) {
    for (const int count : {1, 3, 16}) {
      Simulation simulation(std::vector(count, 40), window);
      EXPECT_GT(simulation.Run(60), 0.95 * count * 60 / 0.4) << window;
      for (const FakeServer& server : simulation.servers) EXPECT_EQ(server.made, server.kept);
    }
  }
}

TEST(Schedule, FasterReplicasGetMore) {
  for (const int window : {3, 64}) {
    Simulation simulation({5, 10, 20}, window);
    EXPECT_GT(simulation.Run(60), 0.85 * 60 * (20 + 10 + 5));
    EXPECT_GT(simulation.servers[0].kept, 1.7 * simulation.servers[1].kept);
    EXPECT_GT(simulation.servers[1].kept, 1.7 * simulation.servers[2].kept);
  }
}

TEST(Schedule, ReplicasShareALightLoad) {
  Simulation simulation({3, 3, 4}, 3, 30);
  const int64_t steps = simulation.Run(60);
  for (const FakeServer& server : simulation.servers) EXPECT_GT(server.kept, steps / 4);
}

TEST(Schedule, AVerySlowReplicaCostsNothingAndIsUsedOnceItIsFast) {
  Simulation simulation({4, 500}, 8);
  simulation.Run(10);
  EXPECT_GT(simulation.Run(60), 0.97 * 60 / 0.04);
  simulation.servers[1].ticks = 4;
  simulation.Run(15);
  EXPECT_GT(simulation.Run(10), 0.95 * 2 * 10 / 0.04);
}

TEST(Schedule, AReplicaFoundToBeSlowDoesNotKeepItsFirstShare) {
  EXPECT_GT(Simulation({1, 30}, 64).Run(3), 200);
}

TEST(Schedule, ReplicasThatAreAllSlowRepeatLittleWork) {
  Simulation simulation({300, 300, 300}, 16);
  EXPECT_GT(simulation.Run(300), 0.9 * 300);
  int repeated = 0;
  for (const FakeServer& server : simulation.servers) repeated += server.made - server.kept;
  EXPECT_LE(repeated, 6);
}

TEST(Schedule, TheTrainerGoesOnWhileAnyReplicaWorks) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> ticks(2 + random() % 7);
    std::ranges::generate(ticks, [&] { return 1 + random() % 6; });
    const int window = 1 << random() % 5;
    Simulation simulation(ticks, window, random() % 3 * 10);
    for (int round = 0; round < 15; ++round) {
      const size_t sound = random() % ticks.size();
      for (size_t i = 0; i < ticks.size(); ++i) {
        const int fault = i == sound ? 0 : random() % 3;
        simulation.servers[i].frozen = fault == 1;
        simulation.servers[i].dead = fault == 2;
      }
      EXPECT_GT(simulation.Run(8), 0) << seed;
    }
    EXPECT_LT(simulation.longest_stall, 1.5 + window * 6 * kTick) << seed;
  }
}

}  // namespace
}  // namespace ladle::client
