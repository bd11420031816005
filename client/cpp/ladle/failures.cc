#include "ladle/failures.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace ladle::client {
namespace {

constexpr double kSlowSeconds = 30;
constexpr double kLongestReminderGapSeconds = 300;

}  // namespace

void Failures::Note(absl::Status latest, double now) {
  if (error.ok()) first_at = now;
  // A replica that works only in between, as with one broken shard, keeps its long delay.
  const bool recurs = !error.ok() || (IsRefusal(latest) && now - last_at < 60);
  count = recurs ? std::min(count + 1, 10) : 1;
  error = std::move(latest);
  last_at = now;
}

double Failures::RetryAt() const {
  const double growth = (1 << count) / 2.0;
  return last_at + (IsRefusal(error) ? std::min(growth, 30.0) : std::min(0.02 * growth, 1.0));
}

Reminder::Reminder(double stall_seconds) : due_(std::min(kSlowSeconds, stall_seconds / 4)) {}

bool Reminder::IsDue(double waited) {
  if (waited < due_) return false;
  due_ = waited + std::min(waited, kLongestReminderGapSeconds);
  return true;
}

std::string Causes(const Errors& errors) {
  if (errors.size() == 1) return std::string(errors.begin()->second.message());
  std::vector<std::string> named;
  for (const bool refusals : {true, false}) {
    for (const auto& [label, error] : errors) {
      if (IsRefusal(error) == refusals) named.push_back(absl::StrCat(label, ": ", error.message()));
    }
  }
  if (constexpr size_t kMostNamed = 4; named.size() > kMostNamed) {
    named.resize(kMostNamed);
    named.push_back(absl::StrCat("and ", errors.size() - kMostNamed, " more"));
  }
  return absl::StrJoin(named, "; ");
}

absl::Status RefusalAmong(const Errors& errors) {
  const auto refusal = std::ranges::find_if(errors, IsRefusal, &Errors::value_type::second);
  if (refusal == errors.end()) return absl::OkStatus();
  const auto same = [&](const auto& entry) { return entry.second == refusal->second; };
  if (std::ranges::all_of(errors, same)) return refusal->second;
  return {refusal->second.code(), Causes(errors)};
}

}  // namespace ladle::client
