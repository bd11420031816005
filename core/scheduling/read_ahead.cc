#include "core/scheduling/read_ahead.h"

#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/batch/read_pattern.h"

namespace ladle {
namespace {

// A stream has two parts, so that one comes while the other is made. It has more while they are
// within these two.
constexpr int64_t kSamplesAhead = 2048;
constexpr size_t kBytesAhead = 256 << 20;
// Smaller steps share a part, since each costs a thread's waking.
constexpr int kMinSamplesInPart = 64;
constexpr int64_t kMaxStepsInPart = 64;
// A sample whose planning takes so long has waited for storage, and so will the others.
constexpr double kSlowPlanningSeconds = 0.005;
constexpr absl::Duration kLoggedSilence = absl::Seconds(5);
constexpr absl::Duration kFatalSilence = absl::Seconds(60);

int64_t BlocksReadByThisThread() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock;
}

}  // namespace

struct ReadAhead::Part {
  Part(StepRange its_steps, int samples, std::shared_ptr<std::atomic<size_t>> stream_bytes)
      : steps(its_steps),
        left(its_steps.end - its_steps.next),
        unplanned(samples),
        held_bytes(std::move(stream_bytes)) {}
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;
  ~Part() { *held_bytes -= reservation.bytes(); }

  const StepRange steps;
  // The steps that have not been taken.
  int64_t left;
  const std::shared_ptr<ReadPlan> plan = std::make_shared<ReadPlan>();
  const Stopwatch age;
  // Planners claim one sample of all the steps at a time, since those may lie side by side.
  std::atomic<int> next_sample = 0;
  std::atomic<int> unplanned;
  // The last planner sets these two.
  size_t bytes = 0;
  std::atomic<bool> planned = false;
  bool fetching = false;
  const std::shared_ptr<std::atomic<size_t>> held_bytes;
  MemoryBudget::Reservation reservation;
};

// What the planning threads use. It outlives the stream if they are stuck.
struct ReadAhead::Planner : std::enable_shared_from_this<Planner> {
  Planner(const BatchMaker& its_maker, IoThreads& its_threads, std::function<void()> news)
      : maker(its_maker),
        pattern(ReadPatternOf(maker.pipeline(), maker.slice())),
        threads(its_threads),
        on_news(std::move(news)) {
    for (const Pipeline::Source& source : maker.pipeline().sources()) {
      topic += std::hash<const Dataset*>()(source.dataset.get());
    }
  }

  std::function<void()> TaskFor(const std::shared_ptr<Part>& part) const {
    return [self = shared_from_this(), weak = std::weak_ptr(part)] { self->Work(weak); };
  }

  void Work(const std::weak_ptr<Part>& weak) const {
    // On a busy machine planning is slow too, but more threads would only cost memory there.
    const auto met_storage = [this, blocks = BlocksReadByThisThread()] {
      return pattern.is_slow || BlocksReadByThisThread() > blocks;
    };
    while (const std::shared_ptr<Part> part = weak.lock()) {
      const int sample = part->next_sample++;
      if (sample >= maker.layout().samples) return;
      const int64_t steps = part->steps.end - part->steps.next;
      // Whatever else goes wrong here comes up again when the record is read.
      Guarded([&] {
        for (int64_t i = 0; i < steps; ++i) {
          LADLE_RETURN_IF_ERROR(part->plan->fault());
          const Stopwatch stopwatch;
          // In the stored order, threads that began at one step would all wait for one index.
          Announce(part->steps.next + (sample + i) % steps, sample, *part->plan);
          if (stopwatch.Elapsed() > kSlowPlanningSeconds && met_storage()) {
            threads.Add(topic, IoThreads::Turn::kNow, TaskFor(part));
          }
        }
        return absl::OkStatus();
      }).IgnoreError();
      if (!part->plan->fault().ok()) {
        on_news();
        return;
      }
      if (--part->unplanned == 0) {
        part->bytes = part->plan->Coalesce();
        part->planned = true;
        on_news();
      }
    }
  }

  // Everything that is read ahead for a record is named here.
  void Announce(int64_t step, int sample, ReadPlan& plan) const {
    const Pipeline& pipeline = maker.pipeline();
    const std::optional<Draw> draw =
        pipeline.sampler().At(step, maker.slice().GlobalSample(sample));
    if (!draw) return;
    const Pipeline::Source& source = pipeline.sources()[draw->source];
    plan.Collect(pattern.orders[draw->source], [&] {
      source.images->Prefetch(draw->record, WantedOf(pipeline, draw->source));
      source.labels.Prefetch(draw->record, draw->augmentation);
      pipeline.targets().Prefetch(draw->source, draw->record);
    });
  }

  const BatchMaker maker;
  const ReadPattern pattern;
  IoThreads& threads;
  const std::function<void()> on_news;
  uint64_t topic = 0;
};

ReadAhead::ReadAhead(const BatchMaker& maker, IoThreads& planners,
                     std::shared_ptr<MemoryBudget> budget, std::function<void()> on_news)
    : planner_(std::make_shared<Planner>(maker, planners, std::move(on_news))),
      budget_(std::move(budget)),
      stretch_steps_(planner_->pattern.stretch_steps),
      max_steps_(kMaxStepsInPart) {}

ReadAhead::~ReadAhead() = default;

void ReadAhead::Advance(const std::deque<StepRange>& requested) {
  for (size_t i = 0; i < parts_.size(); ++i) {
    const std::shared_ptr<Part> part = parts_[i];
    if (!part->planned || (!part->fetching && !StartFetching(*part, i == 0))) break;
  }
  if (!parts_.empty() && parts_.front()->plan->done()) {
    MemoryBudget::Reservation& reservation = parts_.front()->reservation;
    reservation.NoteResident(reservation.bytes());
  }
  AddParts(requested);
}

void ReadAhead::AddParts(const std::deque<StepRange>& requested) {
  const int samples = planner_->maker.layout().samples;
  const int64_t span = stretch_steps_ > 0 ? stretch_steps_ : (kMinSamplesInPart - 1) / samples + 1;
  int64_t planned = 0;
  for (const auto& part : parts_) planned += part->left;
  int64_t skipped = planned;
  for (StepRange range : requested) {
    const int64_t skip = std::min(skipped, range.end - range.next);
    skipped -= skip;
    for (range.next += skip; range.next < range.end;) {
      if (parts_.size() >= 2 && planned * samples >= kSamplesAhead) return;
      const int64_t whole = stretch_steps_ > 0 ? span - range.next % span : span;
      const int64_t steps = std::min({whole, max_steps_, range.end - range.next});
      parts_.push_back(
          std::make_shared<Part>(StepRange{range.next, range.next + steps}, samples, held_bytes_));
      planner_->threads.AddBrief(planner_->topic, planner_->TaskFor(parts_.back()));
      planned += steps;
      range.next += steps;
    }
  }
}

bool ReadAhead::StartFetching(Part& part, bool is_first) {
  const size_t held = *held_bytes_;
  if (part.bytes > 0) {
    if (!is_first && held + part.bytes > std::max(kBytesAhead, part.bytes / 2 * 5)) return false;
    // Counting it all twice leaves half of the stream's share to its batches.
    if (auto reservation = budget_->TryReserve(part.bytes, 2 * held + part.bytes)) {
      part.reservation = *std::move(reservation);
      *held_bytes_ += part.bytes;
      if (held > 0) max_steps_ = std::min(2 * max_steps_, kMaxStepsInPart);
    } else if (held > 0 || !is_first) {
      return false;
    } else if (part.left > 1) {
      max_steps_ = part.left / 2;
      Clear();
      return false;
    }
  }
  part.fetching = true;
  part.plan->Start(part.reservation.bytes(),
                   is_first ? IoThreads::Turn::kNow : IoThreads::Turn::kLater, planner_->on_news);
  return true;
}

bool ReadAhead::IsReady() const {
  return !parts_.empty() && parts_.front()->plan->done() && parts_.front()->plan->fault().ok();
}

std::shared_ptr<const ReadPlan> ReadAhead::Take() {
  const std::shared_ptr<Part> part = parts_.front();
  if (--part->left == 0) parts_.pop_front();
  return {part, part->plan.get()};
}

void ReadAhead::Clear() { parts_.clear(); }

void ReadAhead::RunErrand(std::function<void()> errand, std::function<void()> on_done) const {
  planner_->threads.Add(
      planner_->topic, IoThreads::Turn::kNow,
      [planner = planner_, errand = std::move(errand), on_done = std::move(on_done)] {
        errand();
        on_done();
      });
}

absl::Status ReadAhead::Check() const {
  if (parts_.empty()) return absl::OkStatus();
  const Part& part = *parts_.front();
  LADLE_RETURN_IF_ERROR(part.plan->fault());
  if (absl::Seconds(part.age.Elapsed()) < kLoggedSilence) return absl::OkStatus();
  if (!part.planned) {
    LOG_EVERY_N_SEC(WARNING, 60) << "step " << part.steps.next << " has waited "
                                 << static_cast<int>(part.age.Elapsed())
                                 << " s for storage to tell where its records lie";
  }
  if (!part.fetching) return absl::OkStatus();
  auto [duration, path] = part.plan->LongestSilence();
  // A stream that is opened again gives storage the full time to recover.
  duration = std::min(duration, absl::Seconds(part.age.Elapsed()));
  if (duration < kLoggedSilence) return absl::OkStatus();
  const std::string message = absl::StrCat(path, ": its storage has answered no request for ",
                                           absl::ToInt64Seconds(duration), " s");
  if (duration >= kFatalSilence) return absl::UnavailableError(message);
  LOG_EVERY_N_SEC(WARNING, 60) << message;
  return absl::OkStatus();
}

}  // namespace ladle
