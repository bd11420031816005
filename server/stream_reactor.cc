#include "server/stream_reactor.h"

#include <memory>
#include <optional>

#include "absl/log/log.h"
#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/scheduling/stream.h"
#include "server/batch_messages.h"

namespace ladle {
namespace {

// Keeps one read and at most one write in flight. Called by gRPC's threads and by workers.
class StreamReactor : public BatchReactor {
 public:
  static BatchReactor* Start(const Backend& backend, std::string peer) {
    const auto reactor = std::make_shared<StreamReactor>(backend, std::move(peer));
    reactor->self_ = reactor;
    reactor->StartRead(&reactor->request_);
    return reactor.get();
  }

  StreamReactor(const Backend& backend, std::string peer)
      : backend_(backend), peer_(std::move(peer)) {}

  void OnReadDone(bool ok) override {
    const absl::MutexLock lock(mu_);
    if (outcome_) return;
    if (!ok) {
      client_done_ = true;
    } else if (const absl::Status status = TakeRequest(); status.ok()) {
      StartRead(&request_);
    } else {
      outcome_ = status;
    }
    Advance();
  }

  void OnWriteDone(bool ok) override {
    const absl::MutexLock lock(mu_);
    writing_ = false;
    response_.Clear();
    if (!ok) {
      outcome_ = absl::CancelledError();
    } else if (sending_->Done()) {
      metrics_->AddSentBatch(sending_->batch(), send_time_.Elapsed());
      listing_->NoteSent(sending_->batch().step);
      sending_.reset();
    }
    Advance();
  }

  void OnCancel() override {
    const absl::MutexLock lock(mu_);
    if (!outcome_) outcome_ = absl::CancelledError();
    Advance();
  }

  void OnDone() override {
    // A worker may still hold a reference, and must find nothing that belongs to the server.
    const std::shared_ptr<StreamReactor> last = std::move(self_);
    const absl::MutexLock lock(mu_);
    metrics_.reset();
    listing_.reset();
  }

 private:
  absl::Status TakeRequest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (stream_ == nullptr) LADLE_RETURN_IF_ERROR(Open());
    LADLE_RETURN_IF_ERROR(stream_->Request(request_.start_step(), request_.num_steps()));
    listing_->NoteAsked(request_.start_step() + std::min(request_.num_steps(), kMaxStep));
    return absl::OkStatus();
  }

  absl::Status Open() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    LADLE_ASSIGN_OR_RETURN(auto pipeline, request_.has_plan()
                                              ? backend_.catalog.Build(request_.plan())
                                              : backend_.catalog.Build(request_.pipeline()));
    if (request_.num_steps() == 0) return Invalid("num_steps is required: the batches to send");
    const Slice slice = {request_.rank(), WorldSizeOrOne(request_.world_size()),
                         request_.compact()};
    LADLE_ASSIGN_OR_RETURN(BatchMaker maker, BatchMaker::Create(std::move(pipeline), slice));
    // Only the config's names become labels, so that clients cannot create series without end.
    name_ = backend_.catalog.HasPipeline(request_.pipeline()) ? request_.pipeline() : "custom";
    metrics_.emplace(backend_.metrics, name_, maker.pipeline().spec());
    listing_.emplace(backend_.open_streams, peer_, request_, maker.pipeline().plan());
    const auto on_ready = [weak = std::weak_ptr(self_)] {
      if (const auto reactor = weak.lock()) {
        const absl::MutexLock lock(reactor->mu_);
        reactor->Advance();
      }
    };
    stream_ = std::make_shared<Stream>(std::move(maker), backend_.pool,
                                       StreamOptions{backend_.prefetch_bytes, on_ready});
    return absl::OkStatus();
  }

  // Starts the next write, or ends the call, if either is due.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (writing_ || finished_) return;
    if (!outcome_ && !sending_) TakeNextBatch();
    if (outcome_) {
      End();
    } else if (sending_) {
      response_ = sending_->Next();
      writing_ = true;
      StartWrite(&response_);
    }
  }

  void TakeNextBatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (stream_ == nullptr || stream_->Drained()) {
      if (client_done_) outcome_ = stream_ ? absl::OkStatus() : Invalid("no request was sent");
      return;
    }
    absl::StatusOr<std::shared_ptr<const Batch>> batch = stream_->Next();
    if (starved_time_) metrics_->AddStarved(starved_time_->Elapsed());
    starved_time_.reset();
    if (!batch.ok()) {
      LOG(ERROR) << "pipeline " << Quoted(name_) << ": " << batch.status().message();
      metrics_->AddError(batch.status());
      outcome_ = batch.status();
    } else if (*batch == nullptr) {
      starved_time_.emplace();
    } else {
      sending_.emplace(*std::move(batch));
      send_time_.Lap();
    }
  }

  void End() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    finished_ = true;
    if (stream_ != nullptr) stream_->Close();
    sending_.reset();
    Finish(ToGrpc(*outcome_));
  }

  const Backend& backend_;
  const std::string peer_;
  // Keeps the reactor alive until OnDone().
  std::shared_ptr<StreamReactor> self_;
  v1::StreamBatchesRequest request_;
  v1::StreamBatchesResponse response_;

  absl::Mutex mu_;
  std::string name_ ABSL_GUARDED_BY(mu_);
  std::shared_ptr<Stream> stream_ ABSL_GUARDED_BY(mu_);
  std::optional<StreamMetrics> metrics_ ABSL_GUARDED_BY(mu_);
  std::optional<OpenStreams::Listing> listing_ ABSL_GUARDED_BY(mu_);
  std::optional<BatchMessages> sending_ ABSL_GUARDED_BY(mu_);
  Stopwatch send_time_ ABSL_GUARDED_BY(mu_);
  std::optional<Stopwatch> starved_time_ ABSL_GUARDED_BY(mu_);
  bool writing_ ABSL_GUARDED_BY(mu_) = false;
  bool client_done_ ABSL_GUARDED_BY(mu_) = false;
  // How the call will end, once the write in flight is over.
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mu_);
  bool finished_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace

BatchReactor* NewStreamReactor(const Backend& backend, std::string peer) {
  return StreamReactor::Start(backend, std::move(peer));
}

}  // namespace ladle
