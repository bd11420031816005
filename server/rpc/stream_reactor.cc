#include "server/rpc/stream_reactor.h"

#include <algorithm>
#include <memory>
#include <optional>

#include "absl/log/log.h"
#include "absl/synchronization/mutex.h"
#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/scheduling/stream.h"
#include "server/rpc/batch_messages.h"
#include "server/rpc/lender.h"
#include "server/rpc/request_reader.h"

namespace ladle {
namespace {

using Phase = StreamMetrics::Phase;
using Pressure = MemoryBudget::Pressure;

// A client that takes no message for this long is stalled. The time doubles whenever it turns out
// to be merely slow, so that its batches are not made over and over.
constexpr double kStallSeconds = 1;
constexpr double kLongestStallSeconds = 16;
// A stalled stream keeps its memory this many times longer if nobody else wants it.
constexpr double kGraceWithoutPressure = 30;
// Finished images are up to eight times as large, so they are lent only if the budget could do the
// same for this many ranks. A trainer holds a few batches besides those that it prefetches.
constexpr double kRanksOfAMachine = 8;
constexpr double kBatchesInUse = 3;

// Serves one call of StreamBatches. gRPC's threads, the workers, an opener and the memory budget
// all call it, so it is thread-safe. A call goes through these states:
//   opening  The first request is being turned into `stream_`, on an opener's thread.
//   serving  One read and at most one write are in flight. The write is a part of `sending_`.
//   paused   The client has stopped reading, so the stream has given up its batches. It is serving
//            again once the write in flight is over.
//   ending   `outcome_` is set, and the call ends as soon as no write is in flight.
// Only Advance() starts a write or ends the call, so whatever may make either due must call it.
class StreamReactor : public BatchReactor, public std::enable_shared_from_this<StreamReactor> {
 public:
  StreamReactor(const Backend& backend, grpc::CallbackServerContext& context)
      : backend_(backend), peer_(context.peer()), token_(TokenOf(context)), context_(context) {}

  void Start() {
    self_ = shared_from_this();
    const absl::MutexLock lock(mu_);
    pass_ = backend_.gate.Enter(context_, Right::kRead, CallKind::kStream);
    ReadOrEnd(pass_.status());
  }

  void OnReadDone(bool ok) override {
    const absl::MutexLock lock(mu_);
    if (outcome_) return;
    if (!ok) {
      client_done_ = true;
      Advance();
    } else if (stream_ != nullptr) {
      ReadOrEnd(TakeRequest());
    } else {
      const std::shared_ptr<Catalog> catalog = backend_.catalog.current();
      backend_.openers.Add(WhileAlive(&StreamReactor::Open),
                           RequestReader(*catalog, *backend_.budget).TopicOf(request_));
    }
  }

  void OnWriteDone(bool ok) override {
    const absl::MutexLock lock(mu_);
    writing_ = false;
    response_.Clear();
    if (!ok) {
      outcome_ = absl::CancelledError();
    } else if (std::exchange(paused_, false)) {
      stall_seconds_ = std::min(2 * stall_seconds_, kLongestStallSeconds);
      stream_->Resume();
    } else if (sending_->Done()) {
      FinishBatch();
    }
    Advance();
  }

  void OnCancel() override {
    const absl::MutexLock lock(mu_);
    if (!outcome_) outcome_ = absl::CancelledError();
    Advance();
  }

  void OnDone() override {
    // Others may still hold a reference, and must find nothing that belongs to the server.
    const std::shared_ptr<StreamReactor> last = std::move(self_);
    const absl::MutexLock lock(mu_);
    pass_ = absl::CancelledError();
    metrics_.reset();
    listing_.reset();
  }

 private:
  template <typename... Arguments>
  std::function<void(Arguments...)> WhileAlive(void (StreamReactor::*method)(Arguments...)) {
    return [weak = weak_from_this(), method](Arguments... arguments) {
      if (const auto reactor = weak.lock()) (*reactor.*method)(arguments...);
    };
  }

  void ReadOrEnd(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (status.ok()) {
      StartRead(&request_);
    } else {
      outcome_ = status;
    }
    Advance();
  }

  absl::Status TakeRequest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    // First, so that the steps below are made in the memory that comes back.
    for (const int slot : request_.returned_slots()) {
      if (lender_ == nullptr) return Invalid("returned_slots: nothing is on loan");
      LADLE_RETURN_IF_ERROR(lender_->TakeBack(slot));
    }
    if (request_.packed_chunk_bytes() > 0) {
      packed_bytes_ =
          std::clamp<size_t>(request_.packed_chunk_bytes(), kChunkBytes, kMaxPackedChunkBytes);
    }
    LADLE_RETURN_IF_ERROR(stream_->Request(request_.start_step(), request_.num_steps()));
    if (request_.num_steps() > 0) {
      listing_->NoteAsked(request_.start_step() + std::min(request_.num_steps(), kMaxStep));
    }
    return absl::OkStatus();
  }

  // Takes up the client's offer if that can work, and then may exchange `maker` for one that
  // finishes the images.
  absl::StatusOr<std::unique_ptr<Lender>> ConnectLender(
      const std::shared_ptr<const Pipeline>& pipeline, BatchMaker& maker) const {
    if (!request_.has_shared_memory()) return nullptr;
    const auto lendable = static_cast<double>(backend_.budget->Lendable());
    LADLE_ASSIGN_OR_RETURN(const MemoryNeeds needs, MemoryNeeds::Of(maker, /*shares_memory=*/true));
    if (kBatchesInUse * needs.batch > lendable) return nullptr;
    std::unique_ptr<Lender> lender = Lender::Connect(request_.shared_memory());
    const int ahead = request_.shared_memory().finished_batches();
    if (lender == nullptr || ahead <= 0) return lender;
    absl::StatusOr<BatchMaker> finishing =
        BatchMaker::Create(pipeline, {maker.slice().rank, maker.slice().world_size});
    if (finishing.ok() &&
        kRanksOfAMachine * (ahead + kBatchesInUse) * finishing->max_bytes() <= lendable) {
      maker = *std::move(finishing);
    }
    return lender;
  }

  // Runs on an opener's thread. No read is in flight meanwhile, so `request_` needs no lock.
  void Open() {
    const std::shared_ptr<Catalog> catalog = backend_.catalog.current();
    std::shared_ptr<const Pipeline> pipeline;
    std::shared_ptr<Stream> stream;
    std::unique_ptr<Lender> lender;
    absl::Status status = Guarded([&] {
      RequestReader reader(*catalog, *backend_.budget);
      LADLE_ASSIGN_OR_RETURN(pipeline, reader.Build(request_));
      if (request_.num_steps() == 0) return Invalid("num_steps is required: the batches to send");
      const Slice slice = {request_.rank(), WorldSizeOrOne(request_.world_size()),
                           request_.compact()};
      LADLE_ASSIGN_OR_RETURN(BatchMaker maker, BatchMaker::Create(pipeline, slice));
      LADLE_ASSIGN_OR_RETURN(lender, ConnectLender(pipeline, maker));
      LADLE_ASSIGN_OR_RETURN(
          stream, Stream::Open(std::move(maker), backend_.pool,
                               {backend_.prefetch_bytes, WhileAlive(&StreamReactor::OnReady),
                                backend_.budget, WhileAlive(&StreamReactor::Review),
                                /*shares_memory=*/lender != nullptr}));
      return absl::OkStatus();
    });
    // Only the config's names become labels, so that clients cannot create series without end.
    const std::string name =
        catalog->HasPipeline(request_.pipeline()) ? request_.pipeline() : "custom";
    backend_.metrics.CountMemoryRefusal(status);
    if (!status.ok() && !IsShortForNow(status) && !absl::IsUnavailable(status)) {
      LOG(ERROR) << "pipeline " << Quoted(name) << ": cannot open a stream: " << status.message();
      backend_.metrics.CountStreamError(name, status.code());
    }
    const absl::MutexLock lock(mu_);
    if (outcome_) return;
    if (status.ok()) {
      stream_ = std::move(stream);
      lender_ = std::move(lender);
      name_ = name;
      metrics_.emplace(backend_.metrics, name_, pipeline->spec());
      listing_.emplace(backend_.open_streams, peer_, request_, pipeline);
      status = TakeRequest();
    }
    ReadOrEnd(status);
  }

  void OnReady() {
    const absl::MutexLock lock(mu_);
    Advance();
  }

  // Starts the next write, or ends the call, if either is due.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (writing_ || finished_) return;
    if (!outcome_ && !sending_) TakeNextBatch();
    if (outcome_) {
      End();
    } else if (sending_) {
      response_ = sending_->Next(lent_, packed_bytes_);
      writing_ = true;
      since_last_write_.Lap();
      StartWrite(&response_);
    }
  }

  void TakeNextBatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    const bool idle = stream_ == nullptr || stream_->Drained();
    if (idle && client_done_) {
      outcome_ = stream_ ? absl::OkStatus() : Invalid("no request was sent");
    } else if (const absl::Status welcome = backend_.gate.CheckStillWelcome(token_, Right::kRead);
               !welcome.ok()) {
      outcome_ = welcome;
    } else if (idle) {
      if (metrics_) metrics_->EnterPhase(Phase::kIdle);
    } else if (absl::StatusOr<std::shared_ptr<const Batch>> batch = stream_->Next(); !batch.ok()) {
      LOG(ERROR) << "pipeline " << Quoted(name_) << ": " << batch.status().message();
      metrics_->AddError(batch.status());
      backend_.metrics.CountMemoryRefusal(batch.status());
      outcome_ = batch.status();
    } else if (*batch == nullptr) {
      metrics_->EnterPhase(Phase::kStarved);
    } else {
      metrics_->EnterPhase(Phase::kSending);
      const bool may_lend = lender_ != nullptr && !resume_at_.header_sent;
      sending_.emplace(*batch, std::exchange(resume_at_, {}),
                       may_lend ? lender_->Lend(*stream_, *batch) : std::nullopt);
    }
  }

  void FinishBatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    metrics_->AddSentBatch(sending_->batch(),
                           sending_->is_loan() ? Transport::kSharedMemory : Transport::kGrpc);
    listing_->NoteSent(sending_->batch().step);
    sending_.reset();
  }

  // The budget calls this several times a second, to take memory back from a stalled client.
  void Review(Pressure pressure) {
    const absl::MutexLock lock(mu_);
    if (!metrics_) return;
    metrics_->BookTime();
    metrics_->AddMemoryWait(stream_->TakeSecondsQueued());
    if (lender_ != nullptr) lender_->Sweep(*stream_);
    Advance();
    const double stalled = since_last_write_.Elapsed() / stall_seconds_;
    if (stalled < 1) return;
    const LentChunks::ByBatch held = lent_.StillHeld();
    const bool in_the_way = pressure == Pressure::kSevere && paused_ && !held.empty();
    if (in_the_way || (writing_ && !backend_.gate.CheckOpen().ok())) {
      // A status would only queue behind the data that the client is not reading.
      if (!std::exchange(was_reset_, true)) backend_.metrics.CountEviction(Eviction::kReset);
      context_.TryCancel();
    } else if (pressure != Pressure::kNone || stalled > kGraceWithoutPressure) {
      if (writing_ && !paused_) Pause();
      for (const auto& [batch, chunks] : held) stream_->Discard(*batch, chunks);
    }
  }

  // Gives up every batch, even the one that is half sent. It will come out the same a second time,
  // so the client will notice nothing but a wait.
  void Pause() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    paused_ = true;
    backend_.metrics.CountEviction(Eviction::kPaused);
    if (sending_->Done()) {
      stream_->Pause(std::nullopt);
      FinishBatch();
    } else {
      stream_->Pause(sending_->batch().step);
      resume_at_ = sending_->position();
      sending_.reset();
    }
  }

  void End() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    finished_ = true;
    if (stream_ != nullptr) stream_->Close();
    if (lender_ != nullptr)
      std::exchange(lender_, nullptr)->LeaveAll(*stream_, backend_.kept_batches);
    sending_.reset();
    Finish(Gate::Answer(context_, *outcome_));
  }

  const Backend& backend_;
  const std::string peer_;
  const std::optional<TokenHash> token_;
  // gRPC destroys the context after OnDone().
  grpc::CallbackServerContext& context_;
  // Keeps the reactor alive until OnDone().
  std::shared_ptr<StreamReactor> self_;
  v1::StreamBatchesRequest request_;
  v1::StreamBatchesResponse response_;

  absl::Mutex mu_;
  absl::StatusOr<Gate::Pass> pass_ ABSL_GUARDED_BY(mu_);
  std::string name_ ABSL_GUARDED_BY(mu_);
  std::shared_ptr<Stream> stream_ ABSL_GUARDED_BY(mu_);
  std::optional<StreamMetrics> metrics_ ABSL_GUARDED_BY(mu_);
  std::optional<OpenStreams::Listing> listing_ ABSL_GUARDED_BY(mu_);
  std::optional<BatchMessages> sending_ ABSL_GUARDED_BY(mu_);
  LentChunks lent_ ABSL_GUARDED_BY(mu_);
  size_t packed_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  // Null unless the client shares memory with the server.
  std::unique_ptr<Lender> lender_ ABSL_GUARDED_BY(mu_);
  Stopwatch since_last_write_ ABSL_GUARDED_BY(mu_);
  double stall_seconds_ ABSL_GUARDED_BY(mu_) = kStallSeconds;
  bool paused_ ABSL_GUARDED_BY(mu_) = false;
  // How much of the next batch was sent before a pause.
  BatchMessages::Position resume_at_ ABSL_GUARDED_BY(mu_) = {};
  bool was_reset_ ABSL_GUARDED_BY(mu_) = false;
  bool writing_ ABSL_GUARDED_BY(mu_) = false;
  bool client_done_ ABSL_GUARDED_BY(mu_) = false;
  // How the call will end, once the write in flight is over.
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mu_);
  bool finished_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace

BatchReactor* NewStreamReactor(const Backend& backend, grpc::CallbackServerContext& context) {
  const auto reactor = std::make_shared<StreamReactor>(backend, context);
  reactor->Start();
  return reactor.get();
}

}  // namespace ladle
