// Replays schedule_scenarios.txt, which explains its commands.

#include "ladle/schedule.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <random>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace ladle::client {
namespace {

constexpr int kTicksPerSecond = 100;

// Makes the steps asked of it one after another, at most one ahead of what it has sent.
struct FakeReplica : Lane {
  int SkippedRows(int64_t step) const {
    return std::ranges::count_if(skips, [&](int period) { return step % period == 0; });
  }

  char name = 0;
  int ticks = 1;
  int jitter = 0;
  std::vector<int> skips;
  std::string fault = "none";
  // The time that this batch takes as a percentage of `ticks`, and the hundredths of a tick that
  // have been spent on it.
  int percent = 100;
  int work = 0;
  int kept = 0;
};

// A line up to its arrow.
struct Command {
  explicit Command(std::string_view text) {
    for (const std::string_view word : absl::StrSplit(text, ' ')) {
      if (word.find('=') == std::string_view::npos) {
        words.emplace_back(word);
      } else {
        settings.insert(std::pair<std::string, std::string>(absl::StrSplit(word, '=')));
      }
    }
  }

  int Number(const std::string& key, int otherwise) const {
    return settings.contains(key) ? std::stoi(settings.at(key)) : otherwise;
  }

  std::vector<std::string> words;
  std::map<std::string, std::string> settings;
};

// A schedule with the client and the replicas around it.
class Fleet {
 public:
  // The last two last for the whole scenario.
  Fleet(const Command& command, std::minstd_rand& random, int64_t& checksum)
      : window_(command.Number("window", 0)),
        room_(std::max(2, command.Number("stretch", 0) + 1)),
        schedule_(command.Number("start", 0), command.Number("end", 1 << 30), window_,
                  command.Number("stretch", 0)),
        random_(random),
        checksum_(checksum) {}

  std::string Do(const Command& command) {
    const std::string& verb = command.words[0];
    const auto named = [&]() -> FakeReplica& { return Named(command.words.at(1)[0]); };
    const int skipped = command.Number("skipped", 0);
    const int trainer = command.Number("trainer", 0);
    if (verb == "assign") {
      const auto given = command.settings.find("failed_before");
      return given == command.settings.end() ? Assign() : Assign(std::stod(given->second));
    }
    if (verb == "header") return Header(named());
    if (verb == "finish") return Finish(named(), skipped);
    if (verb == "deliver") return Deliver(named(), skipped);
    if (verb == "take") return Take();
    if (verb == "trusted") return Trusted();
    if (verb == "all_refuse") return schedule_.AllRefuse() ? "yes" : "no";
    if (verb == "reports") return Reports();
    if (verb == "run") return absl::StrCat(Run(std::stoi(command.words.at(1)), trainer));
    if (verb == "chaos") {
      return absl::StrCat(Chaos(command.words.at(1), command.Number("rounds", 0), trainer));
    }
    if (verb == "kept") return absl::StrCat(named().kept);
    if (verb == "wasted") return absl::StrCat(wasted_);
    if (verb == "needless_skips") return absl::StrCat(needless_skips_);
    if (verb == "longest_stall") return absl::StrCat(longest_stall_);
    if (verb == "decisions") return absl::StrCat(checksum_);
    if (verb == "at") {
      now_ = std::stod(command.words.at(1));
    } else if (verb == "fail") {
      Fail(named(), command.words.at(2), command.Number("times", 1));
    } else if (verb == "join" || verb == "leave" || verb == "set") {
      for (const char name : command.words.at(1)) Change(name, command);
    } else {
      throw std::invalid_argument("unknown command " + verb);
    }
    return "";
  }

 private:
  FakeReplica& Named(char name) { return by_letter_.at(name - 'a'); }

  void Change(char name, const Command& command) {
    FakeReplica& replica = Named(name);
    if (command.words[0] == "leave") std::erase(replicas_, &replica);
    if (command.words[0] == "join") {
      replica = {};
      replica.name = name;
      replica.label = name;
      replica.trusted = command.Number("trusted", 1) == 1;
      replicas_.push_back(&replica);
    }
    schedule_.SetLanes({replicas_.begin(), replicas_.end()});
    replica.ticks = command.Number("ticks", replica.ticks);
    replica.jitter = command.Number("jitter", replica.jitter);
    if (command.settings.contains("fault")) replica.fault = command.settings.at("fault");
    if (!command.settings.contains("skips")) return;
    replica.skips.clear();
    for (const std::string_view period : absl::StrSplit(command.settings.at("skips"), ',')) {
      replica.skips.push_back(std::stoi(std::string(period)));
    }
  }

  std::string Assign(std::optional<double> failed_before = {}) {
    const auto note = [&](int64_t number) {
      checksum_ = (checksum_ * 1009 + number) % int64_t{std::minstd_rand::modulus};
    };
    std::vector<std::string> told;
    for (size_t i = 0; const std::vector<int64_t>& steps : schedule_.Assign(now_, failed_before)) {
      const char name = replicas_[i++]->name;
      if (steps.empty()) continue;
      note(tick_);
      note(name);
      std::ranges::for_each(steps, note);
      told.push_back(absl::StrCat(std::string{name}, ":", absl::StrJoin(steps, ",")));
    }
    return absl::StrJoin(told, " ");
  }

  std::string Header(FakeReplica& replica) const {
    return std::array{"read", "skip", "wait"}[static_cast<int>(schedule_.Admit(replica, now_))];
  }

  std::string Finish(FakeReplica& replica, int skipped) {
    const int64_t step = replica.queue.at(0);
    if (!schedule_.Finish(replica, now_, skipped)) {
      ++wasted_;
      return "drop";
    }
    EXPECT_TRUE(!held_.contains(step) || skipped < held_[step]);
    held_[step] = skipped;
    EXPECT_LE(held_.size(), window_ + 1);
    ++replica.kept;
    return "keep";
  }

  std::string Deliver(FakeReplica& replica, int skipped) {
    std::string verdict = Header(replica);
    if (verdict == "wait") return verdict;
    const std::string outcome = Finish(replica, skipped);
    return verdict == "read" ? outcome : verdict;
  }

  void Fail(FakeReplica& replica, const std::string& fault, int times) const {
    const std::deque<int64_t> queue = replica.queue;
    for (int i = 0; i < times; ++i) {
      replica.queue = queue;
      Schedule::Fail(replica,
                     fault == "down" ? absl::UnavailableError("") : absl::DataLossError(""), now_);
    }
  }

  std::string Take() {
    const int64_t step = schedule_.next_step();
    if (!held_.contains(step) || schedule_.InDoubt(step)) return "";
    const int skipped = held_.extract(step).mapped();
    const auto does_better = [&](const FakeReplica* r) { return r->SkippedRows(step) < skipped; };
    if (std::ranges::any_of(replicas_, does_better)) ++needless_skips_;
    schedule_.Take();
    return absl::StrCat(step);
  }

  std::string Trusted() const {
    std::string names;
    for (const FakeReplica* replica : replicas_) {
      if (replica->trusted) names += replica->name;
    }
    return names;
  }

  std::string Reports() const {
    std::vector<std::string> found;
    for (const FakeReplica* replica : replicas_) {
      for (const auto& [kind, step] : {std::pair{":damaged:", replica->damaged_step},
                                       {":unchecked:", replica->unchecked_step}}) {
        if (step) found.push_back(absl::StrCat(std::string{replica->name}, kind, *step));
      }
    }
    return absl::StrJoin(found, " ");
  }

  int64_t Run(int seconds, int trainer_ticks) {
    const int64_t first = schedule_.next_step();
    for (int i = 0; i < seconds * kTicksPerSecond; ++i) {
      now_ = static_cast<double>(++tick_) / kTicksPerSecond;
      for (FakeReplica* replica : replicas_) Serve(*replica);
      if (tick_ < busy_until_) continue;
      Assign();
      longest_stall_ = std::max(longest_stall_, tick_ - busy_until_);
      if (!Take().empty()) busy_until_ = tick_ + trainer_ticks;
    }
    return schedule_.next_step() - first;
  }

  int64_t Chaos(const std::string& faults, int rounds, int trainer_ticks) {
    const std::vector<std::string> choices = absl::StrSplit("none," + faults, ',');
    int64_t fewest = INT64_MAX;
    for (int round = 0; round < rounds; ++round) {
      const FakeReplica* sound = replicas_[random_() % replicas_.size()];
      for (FakeReplica* replica : replicas_) {
        replica->fault = replica == sound ? "none" : choices[random_() % choices.size()];
      }
      fewest = std::min(fewest, Run(8, trainer_ticks));
    }
    return fewest;
  }

  void Serve(FakeReplica& replica) {
    if (replica.queue.empty()) return;
    if (replica.fault == "frozen") {
      // If the header has come, the client goes on to wait for the rest.
      if (replica.held_since) Header(replica);
    } else if (replica.fault != "none") {
      replica.work = 0;
      Fail(replica, replica.fault, 1);
    } else {
      const int cost = replica.ticks * replica.percent;
      replica.work =
          std::min(replica.work + 100, std::min<int>(replica.queue.size(), room_) * cost);
      const int skipped = replica.SkippedRows(replica.queue.front());
      if (replica.work < cost || Deliver(replica, skipped) == "wait") return;
      replica.work -= cost;
      replica.percent = 100 - replica.jitter + random_() % (2 * replica.jitter + 1);
    }
  }

  const int window_;
  // The batches that a replica may have made and not sent.
  const int room_;
  Schedule schedule_;
  std::minstd_rand& random_;
  int64_t& checksum_;
  // A replica that joins under an old name gets the old address, as the allocator may give it.
  std::array<FakeReplica, 26> by_letter_;
  std::vector<FakeReplica*> replicas_;
  // The skipped rows of each batch that the client holds, by step.
  std::map<int64_t, int> held_;
  double now_ = 0;
  int tick_ = 0;
  int busy_until_ = 0;
  int longest_stall_ = 0;
  int wasted_ = 0;
  int needless_skips_ = 0;
};

struct Scenario {
  std::string title;
  // By line number.
  std::map<int, std::string> lines = {};
};

void PrintTo(const Scenario& scenario, std::ostream* out) { *out << scenario.title; }

std::vector<Scenario> ReadScenarios() {
  std::vector<Scenario> scenarios;
  std::ifstream file(LADLE_SCHEDULE_SCENARIOS);
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    absl::StripAsciiWhitespace(&line);
    if (constexpr std::string_view kStart = "scenario "; line.starts_with(kStart)) {
      scenarios.push_back({line.substr(kStart.size())});
    } else if (!line.empty() && !line.starts_with('#')) {
      scenarios.at(scenarios.size() - 1).lines[number] = line;
    }
  }
  return scenarios;
}

bool Matches(const std::string& result, const std::string& expected) {
  if (expected.find("..") == std::string::npos)
    return (result.empty() ? "none" : result) == expected;
  const std::pair<std::string, std::string> range = absl::StrSplit(expected, "..");
  return (range.first.empty() || std::stoi(range.first) <= std::stoi(result)) &&
         (range.second.empty() || std::stoi(result) <= std::stoi(range.second));
}

using ScheduleScenario = testing::TestWithParam<Scenario>;

TEST_P(ScheduleScenario, GoesAsWritten) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the Python test draws the same numbers.
  std::minstd_rand random(1);
  int64_t checksum = 0;
  std::optional<Fleet> fleet;
  for (const auto& [number, line] : GetParam().lines) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(line, " -> ");
    const Command command(parts.first);
    if (command.words[0] == "schedule") {
      fleet.emplace(command, random, checksum);
      continue;
    }
    const std::string result = fleet.value().Do(command);
    ASSERT_TRUE(parts.second.empty() || Matches(result, parts.second))
        << "line " << number << ", " << line << ", gave " << result;
  }
}

// GoogleTest fails a suite that has no parameters, so a missing file does not pass.
INSTANTIATE_TEST_SUITE_P(Shared, ScheduleScenario, testing::ValuesIn(ReadScenarios()));

}  // namespace
}  // namespace ladle::client
