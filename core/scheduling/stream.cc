#include "core/scheduling/stream.h"

#include <algorithm>
#include <new>

#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/scheduling/worker_scratch.h"

namespace ladle {
namespace {

// Long enough to make locking negligible, short enough for streams to take turns smoothly.
constexpr double kSliceSeconds = 0.001;
// One to make while another is sent.
constexpr size_t kMinBatches = 2;
// More would only spend memory and cache.
constexpr size_t kMaxBatches = 64;
// Their bytes are outside the budget.
constexpr size_t kMaxParkedSamples = 32;
constexpr size_t kMaxPendingRanges = 1 << 16;
// A trainer that has asked for nothing this long is evaluating or saving, and needs no buffers.
constexpr double kIdleSeconds = 10;
constexpr std::string_view kPastBadRecordLimitMark = "ladle/past_bad_record_limit";

// For an entry of Work::parked.
constexpr auto kAwaitsScratch = [](const auto& entry) { return entry.second.claim != nullptr; };
constexpr auto kIsGranted = [](const auto& entry) {
  return !kAwaitsScratch(entry) && !entry.second.awaits_bytes;
};

}  // namespace

bool IsPastBadRecordLimit(const absl::Status& status) {
  return status.GetPayload(kPastBadRecordLimitMark).has_value();
}

Stream::Stream(BatchMaker maker, WorkerPool& pool, StreamOptions options, const MemoryNeeds& needs)
    : maker_(std::move(maker)),
      pool_(pool),
      options_(std::move(options)),
      batch_bytes_(needs.batch),
      shared_bytes_(needs.shared_file) {}

absl::StatusOr<std::shared_ptr<Stream>> Stream::Open(BatchMaker maker, WorkerPool& pool,
                                                     StreamOptions options) {
  LADLE_ASSIGN_OR_RETURN(const MemoryNeeds needs, MemoryNeeds::Of(maker, options.shares_memory));
  std::shared_ptr<Stream> stream(new Stream(std::move(maker), pool, std::move(options), needs));
  {
    const absl::MutexLock lock(stream->mu_);
    const ReadAhead& read_ahead = stream->read_ahead_.emplace(
        stream->maker_, pool.planners(), stream->options_.budget, [weak = std::weak_ptr(stream)] {
          if (const auto self = weak.lock()) self->OnReadNews();
        });
    // A replica makes its next stretch while the trainer takes those of the others.
    const size_t wanted = std::max<size_t>(stream->options_.prefetch_bytes / needs.batch,
                                           read_ahead.stretch_steps() + 1);
    stream->max_batches_ = static_cast<int>(std::clamp(wanted, kMinBatches, kMaxBatches));
  }
  LADLE_ASSIGN_OR_RETURN(MemoryBudget::Reservation state,
                         stream->options_.budget->Admit(needs.state, needs.batch, stream));
  const absl::MutexLock lock(stream->mu_);
  stream->state_ = std::move(state);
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

void Stream::OnReadNews() {
  {
    const absl::MutexLock lock(mu_);
    StartSteps();
    if (shortage_.ok() && (!started_.empty() || read_ahead_->Check().ok())) return;
  }
  options_.on_ready();
}

void Stream::StartSteps() {
  while (!requested_.empty() && !paused_) {
    read_ahead_->Advance(requested_);
    if (!read_ahead_->IsReady()) {
      if (!awaiting_records_ && (started_.empty() || started_.back()->complete))
        awaiting_records_.emplace();
      break;
    }
    const double awaited = awaiting_records_ ? awaiting_records_->Elapsed() : 0;
    awaiting_records_.reset();
    if (spare_.empty()) Grow();
    if (spare_.empty()) break;
    Work& work = *started_.emplace_back(std::make_shared<Work>());
    work.buffer = std::move(spare_.back());
    spare_.pop_back();
    work.headroom = std::exchange(headroom_, 0);
    work.plan = read_ahead_->Take();
    work.seconds_awaited = awaited;
    work.buffer->batch().step = requested_.front().next++;
    if (requested_.front().next == requested_.front().end) requested_.pop_front();
    since_last_start_.Lap();
  }
  FindWork();
}

void Stream::Grow() {
  if (allocated_ >= max_batches_ || claim_ != nullptr || !shortage_.ok()) return;
  MemoryBudget& budget = *options_.budget;
  std::optional<MemoryBudget::Reservation> reservation;
  // Headroom comes only from the queue.
  if (headroom_ == 0) reservation = budget.TryReserve(batch_bytes_, allocated_ * batch_bytes_);
  if (reservation) {
    AddBuffer(*std::move(reservation));
  } else if (allocated_ == 0) {
    const auto take = [weak = weak_from_this()](auto grant) {
      if (const auto self = weak.lock()) self->TakeGrant(std::move(grant));
    };
    claim_ = budget.Queue(batch_bytes_, take, headroom_);
    NoteQueued();
  }
}

void Stream::AddBuffer(MemoryBudget::Reservation reservation) try {
  spare_.push_back(
      std::make_unique<BatchBuffer>(maker_.layout(), std::move(reservation), shared_bytes_));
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
    shortage_ = headroom_ > 0 ? At(headroom_need_, grant.status()) : grant.status();
    if (grant.ok()) AddBuffer(*std::move(grant));
    StartSteps();
    if (shortage_.ok()) return;
  }
  options_.on_ready();
}

void Stream::LeaveQueue() {
  claim_ = nullptr;
  NoteQueued();
}

void Stream::NoteQueued() {
  const double seconds = queued_time_.Lap();
  if (std::exchange(queued_, claim_ != nullptr || HasWaitingSample())) seconds_queued_ += seconds;
}

double Stream::TakeSecondsQueued() {
  const absl::MutexLock lock(mu_);
  NoteQueued();
  return std::exchange(seconds_queued_, 0);
}

bool Stream::HasWaitingSample() const {
  return std::ranges::any_of(
      started_, [](const auto& work) { return std::ranges::any_of(work->parked, kAwaitsScratch); });
}

std::shared_ptr<Stream::Work> Stream::FindWork() {
  auto found = std::ranges::find_if(
      started_, [](const auto& work) { return std::ranges::any_of(work->parked, kIsGranted); });
  size_t parked = 0;
  for (const auto& work : started_) parked += work->parked.size();
  // While one sample waits for scratch, the next would most likely be read only to be parked too.
  if (found == started_.end() && !queued_ && parked < kMaxParkedSamples) {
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
  std::shared_ptr<const ReadPlan> plan;
  std::optional<int> granted;
  Parked grant;
  {
    const absl::MutexLock lock(mu_);
    work = FindWork();
    if (work == nullptr) return;
    plan = work->plan;
    if (const auto parked = std::ranges::find_if(work->parked, kIsGranted);
        parked != work->parked.end()) {
      granted = parked->first;
      grant = std::move(parked->second);
      work->parked.erase(parked);
    }
  }
  if (grant.scratch.bytes() > 0) WorkerScratch::OfThisThread().Adopt(std::move(grant.scratch));
  FillSamples(work, plan, granted, std::move(grant.extras));
}

void Stream::FillSamples(const std::shared_ptr<Work>& work,
                         const std::shared_ptr<const ReadPlan>& plan, std::optional<int> granted,
                         std::vector<PlannedRead> extras) {
  WorkerScratch& scratch = WorkerScratch::OfThisThread();
  // What the latest check asked for in vain; 0 if it passed.
  size_t refused = 0;
  const auto check = [&](size_t bytes) {
    refused = scratch.Allows(bytes, *options_.budget) ? 0 : bytes;
    if (refused == 0) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("decoding and transforming the image takes ", InMiB(bytes)));
  };
  const Stopwatch stopwatch;
  absl::Status status;
  int filled = 0;
  int sample = granted ? *granted : work->next_sample++;
  for (; sample < maker_.layout().samples; sample = work->next_sample++) {
    ReadScope reads(ReadScope::Mode::kNeverWaiting, plan, std::exchange(extras, {}));
    status = Guarded([&] { return maker_.FillSample(work->buffer->batch(), sample, check); });
    if (reads.awaited()) {
      ParkForBytes(work, sample, reads);
      status = absl::OkStatus();
      break;
    }
    if (refused > 0) {
      scratch.Free();
      Park(work, sample,
           {.bytes = refused, .need = std::string(status.message()), .extras = reads.TakeExtras()});
      status = absl::OkStatus();
      break;
    }
    ++filled;
    if (!status.ok() || stopwatch.Elapsed() >= kSliceSeconds) break;
  }
  if (filled > 0) FinishSamples(*work, filled, sample, std::move(status));
}

void Stream::Park(const std::shared_ptr<Work>& work, int sample, Parked parked) {
  const absl::MutexLock lock(mu_);
  if (work->abandoned) return;
  parked.claim = options_.budget->QueueForScratch(
      parked.bytes, [weak = weak_from_this(), weak_work = std::weak_ptr(work), sample](auto grant) {
        const auto self = weak.lock();
        const auto its_work = weak_work.lock();
        if (self && its_work) self->TakeScratch(its_work, sample, std::move(grant));
      });
  work->parked.emplace(sample, std::move(parked));
  NoteQueued();
  FindWork();
}

void Stream::ParkForBytes(const std::shared_ptr<Work>& work, int sample, ReadScope& reads) {
  const auto wake = [weak = weak_from_this(), weak_work = std::weak_ptr(work),
                     sample](const auto&...) {
    const auto self = weak.lock();
    const auto its_work = weak_work.lock();
    if (!self || !its_work) return;
    const absl::MutexLock lock(self->mu_);
    if (its_work->abandoned) return;
    its_work->parked.at(sample).awaits_bytes = false;
    self->FindWork();
  };
  const absl::MutexLock lock(mu_);
  if (work->abandoned) return;
  Parked& parked = work->parked[sample];
  parked.extras = reads.TakeExtras();
  if (std::function<void()> errand = reads.TakeErrand()) {
    parked.awaits_bytes = true;
    read_ahead_->RunErrand(std::move(errand), wake);
  } else {
    const PlannedRead& last = parked.extras.back();
    parked.awaits_bytes = last.fetcher->WhenDone(*last.fetch, wake);
  }
  FindWork();
}

void Stream::TakeScratch(const std::shared_ptr<Work>& work, int sample,
                         absl::StatusOr<MemoryBudget::Reservation> grant) {
  const absl::MutexLock lock(mu_);
  if (work->abandoned) return;
  Parked& parked = work->parked.at(sample);
  if (grant.ok()) {
    parked.claim = nullptr;
    parked.scratch = *std::move(grant);
    NoteQueued();
  } else {
    // Asking for more at each retreat makes sure that the step is either made or refused in the
    // end.
    headroom_ = std::max(parked.bytes, work->headroom + WorkerScratch::kOrdinaryBytes);
    headroom_need_ = parked.need;
    PutBackSteps(std::ranges::find(started_, work) - started_.begin());
  }
  StartSteps();
}

void Stream::FinishSamples(Work& work, int count, int last, absl::Status status) {
  const int samples = maker_.layout().samples;
  bool sound = false;
  {
    const absl::MutexLock lock(mu_);
    if (!status.ok() && (work.error.ok() || last < work.error_sample)) {
      work.error = status;
      work.error_sample = last;
      // Every earlier sample has been claimed already, and the later ones no longer matter.
      count += std::max(0, samples - work.next_sample.exchange(samples));
    }
    work.samples_done += count;
    if (work.error.ok()) work.buffer->NoteFilled(1.0 * work.samples_done / samples);
    if (work.samples_done < samples) return;
    sound = work.error.ok();
  }
  if (sound) status = Guarded([&] { return maker_.Complete(work.buffer->batch()); });
  if (sound && status.ok()) work.buffer->GatherPayloads();
  {
    const absl::MutexLock lock(mu_);
    work.error.Update(status);
    work.complete = true;
    if (work.error.ok()) work.buffer->NoteComplete();
    work.buffer->batch().rows[0].times.read += work.seconds_awaited;
    work.plan = nullptr;
    StartSteps();
  }
  options_.on_ready();
}

absl::Status Stream::CountSkipped(const Batch& batch) {
  const Pipeline& pipeline = maker_.pipeline();
  for (const Row& row : batch.rows) {
    for (const auto& [source, record, cause] : row.skipped) {
      if (!bad_records_.emplace(pipeline.sources()[source].dataset.get(), record).second) continue;
      if (std::ssize(bad_records_) > pipeline.spec().max_bad_records()) {
        // Clients of release 0.1.0 know this error by the words in brackets, so those must stay.
        absl::Status status = At(absl::StrCat("more than ", pipeline.spec().max_bad_records(),
                                              " bad records (max_bad_records); the last"),
                                 cause);
        status.SetPayload(kPastBadRecordLimitMark, absl::Cord());
        return status;
      }
      LOG(WARNING) << "skipping " << cause.message();
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Batch>> Stream::Next() {
  const absl::MutexLock lock(mu_);
  LADLE_RETURN_IF_ERROR(shortage_);
  if (started_.empty()) LADLE_RETURN_IF_ERROR(read_ahead_->Check());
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
  if (buffer->on_loan()) {
    // This may take the stream past `max_batches_`, but the next loan would only need a new one.
    buffer->EndLoan();
    ++allocated_;
  }
  // One batch is never more than a stream's share.
  if (!closed_ && !paused_ && headroom_ == 0 &&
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

void Stream::PutBackSteps(size_t kept) {
  read_ahead_->Clear();
  awaiting_records_.reset();
  for (; started_.size() > kept; started_.pop_back()) {
    Work& work = *started_.back();
    // Workers that are in the middle of it stop after their sample.
    work.next_sample = maker_.layout().samples;
    work.abandoned = true;
    work.parked.clear();
    const int64_t step = work.buffer->batch().step;
    if (requested_.empty() || requested_.front().next != step + 1)
      requested_.push_front({step + 1, step + 1});
    requested_.front().next = step;
    --allocated_;
  }
  allocated_ -= spare_.size();
  spare_.clear();
  LeaveQueue();
  FindWork();
}

void Stream::Pause(std::optional<int64_t> unsent) {
  const absl::MutexLock lock(mu_);
  if (closed_) return;
  paused_ = true;
  PutBackSteps(0);
  if (unsent) requested_.push_front({*unsent, *unsent + 1});
}

void Stream::Resume() {
  const absl::MutexLock lock(mu_);
  paused_ = false;
  StartSteps();
}

BatchBuffer& Stream::BufferOf(const Batch& batch) {
  return **std::ranges::find(handed_over_, &batch,
                             [](BatchBuffer* each) { return &each->batch(); });
}

void Stream::Discard(const Batch& batch, std::span<const std::string_view> kept) {
  const absl::MutexLock lock(mu_);
  if (BufferOf(batch).discarded()) return;
  BufferOf(batch).DiscardAllBut(kept);
  --allocated_;
  StartSteps();
}

bool Stream::Lend(const Batch& batch, BatchBuffer::Give give) {
  const absl::MutexLock lock(mu_);
  if (!BufferOf(batch).Lend(give)) return false;
  --allocated_;
  StartSteps();
  return true;
}

KeptBatch Stream::LeaveToClient(const Batch& batch) {
  const absl::MutexLock lock(mu_);
  return BufferOf(batch).LeaveToClient();
}

bool Stream::Review(MemoryBudget::Pressure pressure) {
  options_.on_review(pressure);
  const absl::MutexLock lock(mu_);
  if (pressure != MemoryBudget::Pressure::kNone || since_last_start_.Elapsed() > kIdleSeconds) {
    allocated_ -= spare_.size();
    spare_.clear();
  }
  if (pressure != MemoryBudget::Pressure::kNone && read_ahead_->HoldsMemory()) read_ahead_->Clear();
  // Nothing else tells the parts that memory has come free.
  StartSteps();
  return allocated_ > 0 || claim_ != nullptr || read_ahead_->HoldsMemory();
}

void Stream::Close() {
  const absl::MutexLock lock(mu_);
  closed_ = true;
  PutBackSteps(0);
  requested_.clear();
}

}  // namespace ladle
