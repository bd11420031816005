#include "ladle/describe.h"

#include <algorithm>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "google/protobuf/util/message_differencer.h"
#include "ladle/health_check.h"

namespace ladle::client {
namespace {

using google::protobuf::util::MessageDifferencer;

constexpr char kDescribe[] = "/ladle.v1.Ladle/DescribePipeline";
constexpr char kSwitch[] = "/ladle.v1.Ladle/SwitchPipeline";
constexpr double kPollSeconds = 0.005;
// Even a caller who will not wait for a server needs time for an answer.
constexpr double kLeastAnswerSeconds = 10;
// How long the rest get once one replica has answered.
constexpr double kStragglerSeconds = 1;

struct Answer {
  std::shared_ptr<Replica> replica;
  v1::PipelineDescription description;
};

// A request that has gone to one replica.
struct Attempt {
  Attempt(const Connection& connection, const char* method,
          const google::protobuf::Message& request, v1::PipelineDescription& response)
      : call(connection, method, request, response), health(connection) {}

  // How long the replica is known to have been busy with it.
  double SecondsAtWork() const { return std::max(0.0, health.heard_at() - began); }

  Call call;
  HealthCheck health;
  const double began = Now();
};

// A request that goes to all replicas at once, and again to those that are down.
class FanOutCall {
 public:
  FanOutCall(Replicas& replicas, const char* method, const google::protobuf::Message& request)
      : replicas_(replicas), method_(method), request_(request) {}

  // Returns at least one answer, in the order that the replicas are listed. With `everyone`, it
  // waits a little for the rest after the first.
  absl::StatusOr<std::vector<Answer>> Run(bool everyone) {
    for (Poll(); !answered_; Poll()) {
      if (absl::Status status = CheckWorthWaiting(); !status.ok()) return status;
    }
    const double deadline =
        Now() + std::clamp(Now() - start_, kStragglerSeconds, kLeastAnswerSeconds);
    while (everyone && !AllTried() && Now() < deadline) Poll();
    for (const auto& [label, error] : CurrentErrors()) {
      if (IsRefusal(error)) replicas_.AnnounceRefusal(label, error);
    }
    std::vector<Answer> answers;
    for (auto& [label, progress] : progress_) {
      if (progress.answered) answers.push_back(std::move(progress.answer));
    }
    std::ranges::stable_sort(answers, {}, [&](const Answer& answer) {
      return std::ranges::find(listed_, answer.replica);
    });
    return answers;
  }

 private:
  // How far the call has come with one replica.
  struct Progress {
    Answer answer;
    std::unique_ptr<Attempt> attempt;
    Failures failures;
    bool answered = false;
  };

  void Poll() {
    const bool may_retry = !answered_ && Now() < give_up_at_;
    listed_ = replicas_.Current();
    for (const std::shared_ptr<Replica>& replica : listed_) {
      Progress& progress = progress_[replica->label];
      const bool due =
          progress.failures.error.ok() || (may_retry && Now() >= progress.failures.RetryAt());
      if (!due || progress.attempt != nullptr || progress.answered) continue;
      progress.answer.replica = replica;
      progress.attempt = std::make_unique<Attempt>(replicas_.Connect(*replica), method_, request_,
                                                   progress.answer.description);
    }
    double wait = kPollSeconds;
    for (auto& [label, progress] : progress_) {
      if (progress.attempt == nullptr) continue;
      Attempt& attempt = *progress.attempt;
      if (attempt.call.EndsWithin(std::exchange(wait, 0))) {
        Collect(progress, attempt.call.status());
      } else if (absl::Status health = attempt.health.Check(Now(), kLeastAnswerSeconds);
                 !health.ok()) {
        Collect(progress, std::move(health));
      }
    }
    std::this_thread::sleep_for(Seconds(wait));
    listed_ = replicas_.Current();
  }

  void Collect(Progress& progress, absl::Status outcome) {
    const double worked = std::exchange(progress.attempt, nullptr)->SecondsAtWork();
    outcome = replicas_.Note(*progress.answer.replica, std::move(outcome));
    progress.answered = outcome.ok();
    answered_ |= progress.answered;
    progress.failures.Note(std::move(outcome), Now());
    // The timeout runs from the first failure, so that a dead connection is followed by a new one,
    // and leaves out the time that replicas spent at work.
    const double afresh = Now() + replicas_.timeout_seconds();
    give_up_at_ =
        std::exchange(has_failed_, true) ? std::min(give_up_at_ + worked, afresh) : afresh;
  }

  Errors CurrentErrors() {
    Errors errors;
    for (const std::shared_ptr<Replica>& replica : listed_) {
      const absl::Status& error = progress_[replica->label].failures.error;
      if (!error.ok()) errors[replica->label] = error;
    }
    return errors;
  }

  bool AllTried() {
    return !replicas_.resolving() && std::ranges::all_of(listed_, [&](const auto& replica) {
      return progress_[replica->label].failures.count > 0;
    });
  }

  absl::Status CheckWorthWaiting() {
    const double waited = Now() - start_;
    const Errors errors = CurrentErrors();
    const bool tried = AllTried();
    // A replica that is down may have the data or the plan that the rest lack, but it is unlikely
    // to accept a malformed request or credentials that they refuse.
    const bool hopeless = std::ranges::any_of(errors, [](const auto& entry) {
      return absl::IsInvalidArgument(entry.second) || absl::IsUnauthenticated(entry.second) ||
             absl::IsPermissionDenied(entry.second);
    });
    const bool refused =
        !errors.empty() && std::ranges::all_of(errors, IsRefusal, &Errors::value_type::second);
    bool asking = false;
    double at_work = 0;
    for (const auto& [label, progress] : progress_) {
      if (progress.attempt == nullptr) continue;
      asking = true;
      at_work = std::max(at_work, progress.attempt->SecondsAtWork());
    }
    if (at_work >= replicas_.stall_seconds()) return replicas_.Stalled("answer");
    const bool out_of_time = Now() >= give_up_at_ && !asking;
    if (tried ? hopeless || refused || out_of_time
              : out_of_time && replicas_.resolving() && waited >= kLeastAnswerSeconds) {
      return replicas_.GiveUp(errors);
    }
    const bool remind = reminder_.IsDue(waited);
    if (at_work > 0 || errors.size() < listed_.size()) {
      if (remind) replicas_.AnnounceSlowness("an answer", waited);
    } else if (remind || (waited >= kQuietSeconds && !announced_)) {
      announced_ = true;
      replicas_.AnnounceWait(errors);
    }
    return absl::OkStatus();
  }

  Replicas& replicas_;
  const char* method_;
  const google::protobuf::Message& request_;
  const double start_ = Now();
  double give_up_at_ = start_ + replicas_.timeout_seconds();
  Reminder reminder_{replicas_.stall_seconds()};
  ReplicaList listed_;
  std::map<std::string, Progress> progress_;
  bool answered_ = false;
  bool has_failed_ = false;
  bool announced_ = false;
};

// Names the difference between two replicas' plans, or is empty if none matters. Only a server
// knows which do, and how to name them.
std::string Difference(Replicas& replicas, v1::DescribePipelineRequest request,
                       const v1::PipelineDescription& ours, const Answer& other) {
  const v1::PipelineDescription& theirs = other.description;
  if (MessageDifferencer::Equals(ours.plan(), theirs.plan())) return "";
  *request.mutable_resume() = ours.plan();
  request.set_allow_changes(false);
  request.set_allow_renumbered_classes(false);
  request.set_present_records(true);
  v1::PipelineDescription unused;
  const absl::Status status =
      Call(replicas.Connect(*other.replica), kDescribe, request, unused, kLeastAnswerSeconds)
          .status();
  if (absl::IsFailedPrecondition(status)) {
    return std::string(
        absl::StripPrefix(status.message(), "the saved state is for other batches: "));
  }
  if (!status.ok()) return "their plans differ";
  if (ours.num_steps() == theirs.num_steps()) return "";
  return absl::StrCat("num_steps is ", ours.num_steps(), " and ", theirs.num_steps());
}

absl::Status Disagreement(const Answer& first, const Answer& other, std::string_view difference,
                          std::string_view remedy) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the replicas disagree, so ranks could get different batches. From ", first.replica->label,
      " to ", other.replica->label, ": ", difference, ". ", remedy));
}

}  // namespace

absl::StatusOr<v1::PipelineDescription> Describe(Replicas& replicas,
                                                 const v1::DescribePipelineRequest& request) {
  const bool fresh = !request.has_resume() || request.allow_changes();
  const absl::StatusOr<std::vector<Answer>> answers =
      FanOutCall(replicas, kDescribe, request).Run(fresh);
  if (!answers.ok()) return answers.status();
  const Answer& first = answers->front();
  for (size_t i = 1; fresh && i < answers->size(); ++i) {
    const Answer& other = (*answers)[i];
    const std::string difference = Difference(replicas, request, first.description, other);
    if (difference.empty()) continue;
    return Disagreement(first, other, difference, "Start once they agree, or resume a saved plan");
  }
  return first.description;
}

absl::StatusOr<v1::PipelineDescription> DescribeSwitch(Replicas& replicas,
                                                       const v1::SwitchPipelineRequest& request,
                                                       const v1::DescribePipelineRequest& opening) {
  const absl::StatusOr<std::vector<Answer>> answers =
      FanOutCall(replicas, kSwitch, request).Run(true);
  if (!answers.ok()) return answers.status();
  const Answer& first = answers->front();
  for (const Answer& other : *answers) {
    if (Difference(replicas, opening, first.description, other).empty()) continue;
    return Disagreement(first, other, "the switch gives other plans",
                        "All replicas must read the same labels_dir, and have reloaded");
  }
  return first.description;
}

}  // namespace ladle::client
