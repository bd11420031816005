#include "ladle/loader.h"

#include <unistd.h>

#include <algorithm>
#include <deque>

#include "absl/strings/str_cat.h"
#include "ladle/describe.h"
#include "ladle/environment.h"
#include "ladle/launcher.h"
#include "ladle/prefetcher.h"

namespace ladle::client {
namespace {

constexpr int64_t kFewestPrefetched = 3;
// This is far past the servers' limit on steps, and far from overflowing.
constexpr int64_t kEndless = int64_t{1} << 62;

int64_t FirstStep(const v1::PipelineDescription& description) {
  return description.plan().segment().first_step();
}

// gRPC hangs or crashes in the fork of a process that has used it.
absl::Status CheckNotForked() {
  static const pid_t connected_process = getpid();
  if (connected_process == getpid()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was forked after Ladle had connected, which gRPC does not survive; fork "
      "before the first loader is opened");
}

}  // namespace

class Loader::Run {
 public:
  Run(Replicas replicas, std::string pipeline, Place place, LoaderOptions options)
      : replicas_(std::move(replicas)),
        pipeline_(std::move(pipeline)),
        place_(place),
        options_(std::move(options)),
        step_(options_.start_step),
        earliest_switch_(options_.resume ? step_ : 0) {}

  const v1::PipelineDescription& description() const { return description_; }
  int64_t step() const { return step_; }
  double wait_seconds() const { return wait_seconds_; }

  std::vector<v1::Plan> later_plans() const {
    std::vector<v1::Plan> plans;
    plans.reserve(later_.size());
    for (const v1::PipelineDescription& later : later_) plans.push_back(later.plan());
    return plans;
  }

  absl::Status Begin() {
    absl::StatusOr<v1::PipelineDescription> description = DescribeResuming(options_.resume);
    if (!description.ok()) return description.status();
    description_ = *std::move(description);
    for (const v1::Plan& plan : options_.resume_later) {
      description = DescribeResuming(plan);
      if (!description.ok()) return description.status();
      later_.push_back(*std::move(description));
    }
    TakeOverIfDue();
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Next(Batch& batch) {
    if (absl::Status status = CheckNotForked(); !status.ok()) return status;
    if (step_ >= end()) {
      prefetcher_.reset();
      return false;
    }
    const double began = Now();
    if (!prefetcher_) StartPrefetching();
    absl::Status status = prefetcher_->Take(batch);
    wait_seconds_ += Now() - began;
    if (!status.ok()) {
      prefetcher_.reset();
      return status;
    }
    earliest_switch_ = ++step_;
    TakeOverIfDue();
    return true;
  }

  absl::Status Switch(const v1::Switch& change) {
    if (absl::Status status = CheckNotForked(); !status.ok()) return status;
    if (change.step() < earliest_switch_) {
      return absl::InvalidArgumentError(absl::StrCat(
          "cannot switch at step ", change.step(), ": the next batch is step ", step_,
          "; switch at that step or later, or make a schedule's calls in order, before reading"));
    }
    // Switches that are due after this one are made again, on top of it.
    std::deque<v1::PipelineDescription> kept;
    std::vector<v1::Switch> changes = {change};
    for (const v1::PipelineDescription& later : later_) {
      if (FirstStep(later) <= change.step()) {
        kept.push_back(later);
      } else {
        changes.push_back(later.plan().segment().cause());
      }
    }
    for (v1::Switch& each : changes) {
      v1::SwitchPipelineRequest request;
      *request.mutable_plan() = (kept.empty() ? description_ : kept.back()).plan();
      *request.mutable_change() = std::move(each);
      request.set_rank(place_.rank);
      request.set_world_size(place_.world_size);
      absl::StatusOr<v1::PipelineDescription> switched =
          DescribeSwitch(replicas_, request, Opening());
      if (!switched.ok()) return switched.status();
      kept.push_back(*std::move(switched));
    }
    prefetcher_.reset();
    later_ = std::move(kept);
    TakeOverIfDue();
    return absl::OkStatus();
  }

 private:
  // The first step that the current plan does not serve.
  int64_t end() const {
    return std::min(description_.has_num_steps() ? description_.num_steps() : kEndless,
                    later_.empty() ? kEndless : FirstStep(later_.front()));
  }

  v1::DescribePipelineRequest Opening() const {
    v1::DescribePipelineRequest request;
    request.set_pipeline(pipeline_);
    request.set_overrides(options_.overrides);
    request.set_rank(place_.rank);
    request.set_world_size(place_.world_size);
    return request;
  }

  absl::StatusOr<v1::PipelineDescription> DescribeResuming(const std::optional<v1::Plan>& plan) {
    v1::DescribePipelineRequest request = Opening();
    request.set_allow_changes(options_.allow_changes);
    request.set_allow_renumbered_classes(options_.allow_renumbered_classes);
    if (plan) *request.mutable_resume() = *plan;
    return Describe(replicas_, request);
  }

  void TakeOverIfDue() {
    for (; !later_.empty() && FirstStep(later_.front()) <= step_; later_.pop_front()) {
      prefetcher_.reset();
      description_ = std::move(later_.front());
      earliest_switch_ = std::max(earliest_switch_, FirstStep(description_));
    }
  }

  void StartPrefetching() {
    v1::StreamBatchesRequest opening;
    opening.set_pipeline(pipeline_);
    *opening.mutable_plan() = description_.plan();
    opening.set_rank(place_.rank);
    opening.set_world_size(place_.world_size);
    opening.set_compact(true);
    const int64_t bytes =
        options_.finish ? description_.batch_bytes() : description_.compact_batch_bytes();
    const int64_t fitting = options_.prefetch_bytes / std::max<int64_t>(bytes, 1);
    const int window = std::min<int64_t>(options_.prefetch, std::max(fitting, kFewestPrefetched));
    if (options_.finish) opening.mutable_shared_memory()->set_finished_batches(window);
    const bool shares = options_.shared_memory && FromEnvironment("LADLE_SHARED_MEMORY") != "0";
    prefetcher_.emplace(replicas_, std::move(opening),
                        Prefetcher::Options{step_, end(), window, options_.finish,
                                            description_.compact_batch_bytes(), shares,
                                            description_.stretch_steps()});
  }

  Replicas replicas_;
  const std::string pipeline_;
  const Place place_;
  const LoaderOptions options_;
  v1::PipelineDescription description_;
  // The descriptions that take over at later steps, in order.
  std::deque<v1::PipelineDescription> later_;
  int64_t step_;
  // A run that begins at a `start_step` may first repeat the switches that came before it.
  int64_t earliest_switch_;
  double wait_seconds_ = 0;
  std::optional<Prefetcher> prefetcher_;
};

absl::StatusOr<Loader> Loader::Open(const std::vector<std::string>& addresses,
                                    const std::string& pipeline, const LoaderOptions& options) {
  if (options.prefetch < 1) return absl::InvalidArgumentError("prefetch must be at least 1");
  if (options.start_step < 0 || options.start_step >= kEndless) {
    return absl::InvalidArgumentError("start_step must be at least 0 and below 2^62");
  }
  if (options.stall_timeout.count() <= 0) {
    return absl::InvalidArgumentError("stall_timeout must be above 0");
  }
  const absl::StatusOr<Place> place = PlaceOfProcess(options.rank, options.world_size);
  if (!place.ok()) return place.status();
  if (absl::Status status = CheckNotForked(); !status.ok()) return status;
  absl::StatusOr<Replicas> replicas = Replicas::Create(addresses, options);
  if (!replicas.ok()) return replicas.status();
  auto run = std::make_unique<Run>(*std::move(replicas), pipeline, *place, options);
  if (absl::Status status = run->Begin(); !status.ok()) return status;
  return Loader(std::move(run));
}

// A forked child shares its parent's sockets, and has none of the threads that serve them. If it
// cancelled a call, the server would end the parent's stream, and the parent would never be told.
void Loader::DeleteUnlessForked::operator()(Run* run) const {
  if (CheckNotForked().ok()) delete run;
}

Loader::Loader(std::unique_ptr<Run> run) : run_(run.release()) {}
Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

absl::StatusOr<bool> Loader::Next(Batch& batch) { return run_->Next(batch); }
const v1::PipelineDescription& Loader::description() const { return run_->description(); }
absl::Status Loader::Switch(const v1::Switch& change) { return run_->Switch(change); }
std::vector<v1::Plan> Loader::later_plans() const { return run_->later_plans(); }
int64_t Loader::step() const { return run_->step(); }
double Loader::wait_seconds() const { return run_->wait_seconds(); }

}  // namespace ladle::client
