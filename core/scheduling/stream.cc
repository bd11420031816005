#include "core/scheduling/stream.h"

#include <algorithm>
#include <new>

#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/config/checks.h"

namespace ladle {
namespace {

// Long enough to make locking negligible, short enough for streams to take turns smoothly.
constexpr double kSliceSeconds = 0.001;
// One to make while another is sent.
constexpr size_t kMinBatches = 2;
// More would only spend memory and cache.
constexpr size_t kMaxBatches = 64;
constexpr size_t kMaxPendingRanges = 1 << 16;

size_t BytesOfABatch(const BatchMaker& maker) {
  // The images' memory stays in use where `batch_transforms` replace them.
  const bool replaced = !maker.pipeline().spec().batch_transforms().empty();
  return maker.max_bytes() + (replaced ? maker.layout().bytes : 0) +
         maker.layout().rows * sizeof(Row);
}

}  // namespace

Stream::Stream(BatchMaker maker, WorkerPool& pool, StreamOptions options)
    : maker_(std::move(maker)),
      pool_(pool),
      options_(std::move(options)),
      max_batches_(std::clamp<size_t>(options_.prefetch_bytes / BytesOfABatch(maker_), kMinBatches,
                                      kMaxBatches)) {}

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
  return allocated_ == 0 ? OutOfMemory() : absl::OkStatus();
}

void Stream::StartSteps() {
  while (!requested_.empty()) {
    if (spare_.empty()) {
      if (allocated_ == max_batches_) break;
      try {
        spare_.push_back(std::make_unique<Batch>(maker_.layout().bytes, maker_.layout().rows));
      } catch (const std::bad_alloc&) {
        break;  // Make do with the batches that we have.
      }
      ++allocated_;
    }
    Work& work = *started_.emplace_back(std::make_shared<Work>());
    work.batch = std::move(spare_.back());
    spare_.pop_back();
    work.batch->step = requested_.front().next++;
    if (requested_.front().next == requested_.front().end) requested_.pop_front();
  }
  FindWork();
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
    if (!std::exchange(work->prefetched, true)) step_to_prefetch = work->batch->step;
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
    status = Guarded([&] { return maker_.FillSample(*work.batch, sample); });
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
    if (work.samples_done < samples) return;
    sound = work.error.ok();
  }
  if (sound) status = Guarded([&] { return maker_.Complete(*work.batch); });
  {
    const absl::MutexLock lock(mu_);
    work.error.Update(status);
    work.complete = true;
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
  if (started_.empty() || !started_.front()->complete) return nullptr;
  Work& work = *started_.front();
  LADLE_RETURN_IF_ERROR(work.error);
  LADLE_RETURN_IF_ERROR(CountSkipped(*work.batch));
  std::shared_ptr<const Batch> batch(
      work.batch.release(),
      [self = shared_from_this()](Batch* used) { self->Recycle(std::unique_ptr<Batch>(used)); });
  started_.pop_front();
  return batch;
}

void Stream::Recycle(std::unique_ptr<Batch> batch) {
  const absl::MutexLock lock(mu_);
  if (closed_) return;
  spare_.push_back(std::move(batch));
  StartSteps();
}

bool Stream::Drained() const {
  const absl::MutexLock lock(mu_);
  return requested_.empty() && started_.empty();
}

void Stream::Close() {
  const absl::MutexLock lock(mu_);
  closed_ = true;
  requested_.clear();
  started_.clear();
  spare_.clear();
  FindWork();
}

}  // namespace ladle
