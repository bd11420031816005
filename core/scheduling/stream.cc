#include "core/scheduling/stream.h"

#include <algorithm>
#include <new>

#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/scheduling/memory_needs.h"

namespace ladle {
namespace {

// Long enough to make locking negligible, short enough for streams to take turns smoothly.
constexpr double kSliceSeconds = 0.001;
// One to make while another is sent.
constexpr size_t kMinBatches = 2;
// More would only spend memory and cache.
constexpr size_t kMaxBatches = 64;
constexpr size_t kMaxPendingRanges = 1 << 16;
// A trainer that has asked for nothing this long is evaluating or saving, and needs no buffers.
constexpr double kIdleSeconds = 10;

}  // namespace

Stream::Stream(BatchMaker maker, WorkerPool& pool, StreamOptions options, size_t batch_bytes)
    : maker_(std::move(maker)),
      pool_(pool),
      options_(std::move(options)),
      batch_bytes_(batch_bytes),
      max_batches_(std::clamp(options_.prefetch_bytes / batch_bytes, kMinBatches, kMaxBatches)) {}

absl::StatusOr<std::shared_ptr<Stream>> Stream::Open(BatchMaker maker, WorkerPool& pool,
                                                     StreamOptions options) {
  LADLE_ASSIGN_OR_RETURN(const MemoryNeeds needs, MemoryNeeds::Of(maker));
  const size_t workers = std::min<size_t>(pool.threads(), maker.layout().samples);
  const size_t batch_bytes = needs.batch + workers * needs.worker;
  std::shared_ptr<Stream> stream(
      new Stream(std::move(maker), pool, std::move(options), batch_bytes));
  const absl::MutexLock lock(stream->mu_);
  LADLE_ASSIGN_OR_RETURN(stream->state_,
                         stream->options_.budget->Admit(needs.state, batch_bytes, stream));
  return stream;
}

absl::Status Stream::Request(int64_t start_step, int64_t num_steps) {
  LADLE_RETURN_IF_ERROR(CheckRange("start_step", start_step, {0, kMaxStep - 1}));
  LADLE_RETURN_IF_ERROR(CheckRange("num_steps", num_steps, {}));
  const int64_t end = std::min(start_step + std::min(num_steps, kMaxStep),
                               maker_.pipeline().num_steps().value_or(kMaxStep));
  const absl::MutexLock lock(mu_);
  if (closed_ || start_step >= end) return absl::OkStatus();
  if (!requested_.empty() && requested_.back().end == start_step) {
    requested_.back().end = end;
  } else if (requested_.size() < kMaxPendingRanges) {
    requested_.push_back({start_step, end});
  } else {
    return absl::ResourceExhaustedError(
        absl::StrCat("more than ", kMaxPendingRanges, " ranges of steps are waiting"));
  }
  StartSteps();
  return absl::OkStatus();
}

void Stream::StartSteps() {
  while (!requested_.empty() && !paused_) {
    if (spare_.empty()) Grow();
    if (spare_.empty()) break;
    Work& work = *started_.emplace_back(std::make_shared<Work>());
    work.buffer = std::move(spare_.back());
    spare_.pop_back();
    work.buffer->batch().step = requested_.front().next++;
    if (requested_.front().next == requested_.front().end) requested_.pop_front();
    since_last_start_.Lap();
  }
  FindWork();
}

void Stream::Grow() {
  if (allocated_ == max_batches_ || claim_ != nullptr || !shortage_.ok()) return;
  MemoryBudget& budget = *options_.budget;
  if (auto reservation = budget.TryReserve(batch_bytes_, allocated_ * batch_bytes_)) {
    AddBuffer(*std::move(reservation));
  } else if (allocated_ == 0) {
    queued_time_.Lap();
    claim_ = budget.Queue(batch_bytes_, [weak = weak_from_this()](auto grant) {
      if (const auto self = weak.lock()) self->TakeGrant(std::move(grant));
    });
  }
}

void Stream::AddBuffer(MemoryBudget::Reservation reservation) try {
  spare_.push_back(std::make_unique<BatchBuffer>(maker_.layout(), std::move(reservation)));
  ++allocated_;
} catch (const std::bad_alloc&) {
  // With any batch at all, the stream can make do.
  if (allocated_ == 0) shortage_ = ShortForNow(OutOfMemory().message());
}

void Stream::TakeGrant(absl::StatusOr<MemoryBudget::Reservation> grant) {
  {
    const absl::MutexLock lock(mu_);
    if (claim_ == nullptr) return;
    LeaveQueue();
    shortage_ = grant.status();
    if (grant.ok()) AddBuffer(*std::move(grant));
    StartSteps();
    if (shortage_.ok()) return;
  }
  options_.on_ready();
}

void Stream::LeaveQueue() {
  if (std::exchange(claim_, nullptr) != nullptr) seconds_queued_ += queued_time_.Lap();
}

double Stream::TakeSecondsQueued() {
  const absl::MutexLock lock(mu_);
  return std::exchange(seconds_queued_, 0) + (claim_ != nullptr ? queued_time_.Lap() : 0);
}

std::shared_ptr<Stream::Work> Stream::FindWork() {
  // Reads are set going for later steps before the samples of earlier ones are filled.
  auto found = std::ranges::find_if(started_, [](const auto& work) { return !work->prefetched; });
  if (found == started_.end()) {
    found = std::ranges::find_if(
        started_, [this](const auto& work) { return work->next_sample < maker_.layout().samples; });
  }
  const bool runnable = found != started_.end();
  if (std::exchange(runnable_, runnable) != runnable) {
    runnable ? pool_.Resume(shared_from_this()) : pool_.Suspend(*this);
  }
  return runnable ? *found : nullptr;
}

void Stream::RunSlice() {
  std::shared_ptr<Work> work;
  std::optional<int64_t> step_to_prefetch;
  {
    const absl::MutexLock lock(mu_);
    work = FindWork();
    if (work == nullptr) return;
    if (!std::exchange(work->prefetched, true)) step_to_prefetch = work->buffer->batch().step;
  }
  step_to_prefetch ? maker_.Prefetch(*step_to_prefetch) : FillSamples(*work);
}

void Stream::FillSamples(Work& work) {
  const int samples = maker_.layout().samples;
  const Stopwatch stopwatch;
  absl::Status status;
  int filled = 0;
  int sample = 0;
  while (status.ok() && stopwatch.Elapsed() < kSliceSeconds &&
         (sample = work.next_sample++) < samples) {
    status = Guarded([&] { return maker_.FillSample(work.buffer->batch(), sample); });
    ++filled;
  }
  if (filled == 0) return;
  bool sound = false;
  {
    const absl::MutexLock lock(mu_);
    if (!status.ok() && (work.error.ok() || sample < work.error_sample)) {
      work.error = status;
      work.error_sample = sample;
      // Every earlier sample has been claimed already, and the later ones no longer matter.
      filled += std::max(0, samples - work.next_sample.exchange(samples));
    }
    work.samples_done += filled;
    if (work.error.ok()) work.buffer->NoteFilled(1.0 * work.samples_done / samples);
    if (work.samples_done < samples) return;
    sound = work.error.ok();
  }
  if (sound) status = Guarded([&] { return maker_.Complete(work.buffer->batch()); });
  {
    const absl::MutexLock lock(mu_);
    work.error.Update(status);
    work.complete = true;
    if (work.error.ok()) work.buffer->NoteComplete();
  }
  options_.on_ready();
}

absl::Status Stream::CountSkipped(const Batch& batch) {
  const Pipeline& pipeline = maker_.pipeline();
  for (const Row& row : batch.rows) {
    for (const auto& [source, record, cause] : row.skipped) {
      if (!bad_records_.emplace(pipeline.sources()[source].dataset.get(), record).second) continue;
      if (std::ssize(bad_records_) > pipeline.spec().max_bad_records()) {
        return At(absl::StrCat("more than ", pipeline.spec().max_bad_records(),
                               " bad records (max_bad_records); the last"),
                  cause);
      }
      LOG(WARNING) << "skipping " << cause.message();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Batch>> Stream::Next() {
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(shortage_);
  if (started_.empty() || !started_.front()->complete) return nullptr;
  Work& work = *started_.front();
  LADLE_RETURN_IF_ERROR(work.error);
  LADLE_RETURN_IF_ERROR(CountSkipped(work.buffer->batch()));
  BatchBuffer* buffer = handed_over_.emplace_back(work.buffer.release());
  started_.pop_front();
  return std::shared_ptr<const Batch>(&buffer->batch(), [self = shared_from_this(), buffer](auto) {
    self->Recycle(std::unique_ptr<BatchBuffer>(buffer));
  });
}

void Stream::Recycle(std::unique_ptr<BatchBuffer> buffer) {
  const absl::MutexLock lock(mu_);
  std::erase(handed_over_, buffer.get());
  if (buffer->discarded()) return;
  // One batch is never more than a stream's share.
  if (!closed_ && !paused_ &&
      options_.budget->MayKeep(allocated_ > 1 ? allocated_ * batch_bytes_ : 0)) {
    spare_.push_back(std::move(buffer));
  } else {
    buffer.reset();
    --allocated_;
  }
  StartSteps();
}

bool Stream::Drained() const {
  const absl::MutexLock lock(mu_);
  return requested_.empty() && started_.empty();
}

void Stream::FreeUnsent() {
  // Workers that are in the middle of one stop after their sample.
  for (const auto& work : started_) work->next_sample = maker_.layout().samples;
  allocated_ -= started_.size() + spare_.size();
  started_.clear();
  spare_.clear();
  LeaveQueue();
  FindWork();
}

void Stream::Pause(std::optional<int64_t> unsent) {
  const absl::MutexLock lock(mu_);
  if (closed_) return;
  paused_ = true;
  const auto put_back = [this](int64_t step) { requested_.push_front({step, step + 1}); };
  for (auto work = started_.rbegin(); work != started_.rend(); ++work) {
    put_back((*work)->buffer->batch().step);
  }
  if (unsent) put_back(*unsent);
  FreeUnsent();
}

void Stream::Resume() {
  const absl::MutexLock lock(mu_);
  paused_ = false;
  StartSteps();
}

void Stream::Discard(const Batch& batch, std::span<const std::string_view> kept) {
  const absl::MutexLock lock(mu_);
  for (BatchBuffer* buffer : handed_over_) {
    if (&buffer->batch() != &batch || buffer->discarded()) continue;
    buffer->DiscardAllBut(kept);
    --allocated_;
  }
  StartSteps();
}

bool Stream::Review(MemoryBudget::Pressure pressure) {
  options_.on_review(pressure);
  const absl::MutexLock lock(mu_);
  if (pressure != MemoryBudget::Pressure::kNone || since_last_start_.Elapsed() > kIdleSeconds) {
    allocated_ -= spare_.size();
    spare_.clear();
  }
  return allocated_ > 0 || claim_ != nullptr;
}

void Stream::Close() {
  const absl::MutexLock lock(mu_);
  closed_ = true;
  requested_.clear();
  FreeUnsent();
}

}  // namespace ladle
