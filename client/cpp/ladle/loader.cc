#include "ladle/loader.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <thread>

#include "absl/strings/str_join.h"
#include "ladle/assemble.h"
#include "ladle/v1/service.grpc.pb.h"

namespace ladle::client {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

absl::Status FromGrpc(const grpc::Status& status) {
  // A server that is shut down cancels its calls; we never read from one that we cancelled.
  if (status.error_code() == grpc::CANCELLED) return absl::UnavailableError(status.error_message());
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

std::shared_ptr<grpc::Channel> Connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A shared connection would bring along its reconnection delay.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

class Loader::Connection {
 public:
  Connection(std::vector<std::string> addresses, std::string pipeline, LoaderOptions options)
      : addresses_(std::move(addresses)),
        pipeline_(std::move(pipeline)),
        options_(std::move(options)),
        step_(options_.start_step),
        stub_(v1::Ladle::NewStub(Connect(addresses_[0]))) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { CloseStream(); }

  const v1::PipelineDescription& description() const { return description_; }
  int64_t step() const { return step_; }

  absl::Status Describe() {
    v1::DescribePipelineRequest request;
    request.set_pipeline(pipeline_);
    request.set_overrides(options_.overrides);
    request.set_rank(options_.rank);
    request.set_world_size(options_.world_size);
    if (options_.resume) *request.mutable_resume() = *options_.resume;
    return WithFailover([&] {
      grpc::ClientContext context;
      context.set_deadline(std::chrono::system_clock::now() + options_.timeout);
      return FromGrpc(stub_->DescribePipeline(&context, request, &description_));
    });
  }

  absl::StatusOr<bool> Next(Batch& batch) {
    if (description_.has_num_steps() && step_ >= description_.num_steps()) return false;
    absl::Status status = WithFailover([&] {
      AskForSteps();
      absl::Status result =
          Assemble([this](auto& message) { return Read(message); }, options_.finish, batch);
      if (!result.ok()) CloseStream();
      return result;
    });
    if (!status.ok()) return status;
    ++step_;
    return true;
  }

 private:
  template <typename Attempt>
  absl::Status WithFailover(Attempt attempt) {
    std::optional<Clock::time_point> deadline;
    for (size_t failures = 1;; ++failures) {
      absl::Status status = attempt();
      if (!absl::IsUnavailable(status)) return status;
      if (!deadline) deadline = Clock::now() + options_.timeout;
      if (failures % addresses_.size() == 0) {
        if (Clock::now() >= *deadline) {
          return absl::UnavailableError(absl::StrCat(
              "no answer from ", absl::StrJoin(addresses_, ", "), ": ", status.message()));
        }
        std::this_thread::sleep_for(milliseconds(std::min<size_t>(20 * failures, 1000)));
      }
      current_ = (current_ + 1) % addresses_.size();
      stub_ = v1::Ladle::NewStub(Connect(addresses_[current_]));
    }
  }

  // Opens the stream if need be, and tops up the server's credit once half of it is used.
  void AskForSteps() {
    v1::StreamBatchesRequest request;
    if (stream_ == nullptr) {
      context_.emplace();
      stream_ = stub_->StreamBatches(&*context_);
      asked_until_ = step_;
      request.set_pipeline(pipeline_);
      *request.mutable_plan() = description_.plan();
      request.set_rank(options_.rank);
      request.set_world_size(options_.world_size);
      request.set_compact(true);
    } else if (asked_until_ - step_ > options_.prefetch / 2) {
      return;
    }
    request.set_start_step(asked_until_);
    request.set_num_steps(step_ + options_.prefetch - asked_until_);
    asked_until_ += request.num_steps();
    // If this fails, so does the next read, and that one tells why.
    stream_->Write(request);
  }

  absl::Status Read(v1::StreamBatchesResponse& message) {
    if (stream_->Read(&message)) return absl::OkStatus();
    const absl::Status status = FromGrpc(std::exchange(stream_, nullptr)->Finish());
    return status.ok() ? absl::InternalError("the server ended the stream early") : status;
  }

  void CloseStream() {
    if (stream_ == nullptr) return;
    context_->TryCancel();
    for (v1::StreamBatchesResponse unwanted; Read(unwanted).ok();) {
    }
  }

  const std::vector<std::string> addresses_;
  const std::string pipeline_;
  const LoaderOptions options_;
  v1::PipelineDescription description_;
  int64_t step_;
  int64_t asked_until_ = 0;

  size_t current_ = 0;
  std::unique_ptr<v1::Ladle::Stub> stub_;
  std::optional<grpc::ClientContext> context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::StreamBatchesRequest, v1::StreamBatchesResponse>>
      stream_;
};

absl::StatusOr<Loader> Loader::Open(const std::vector<std::string>& addresses,
                                    const std::string& pipeline, const LoaderOptions& options) {
  if (addresses.empty()) return absl::InvalidArgumentError("no address was given");
  if (options.prefetch < 1 || options.world_size < 1) {
    return absl::InvalidArgumentError("prefetch and world_size must be at least 1");
  }
  auto connection = std::make_unique<Connection>(addresses, pipeline, options);
  if (absl::Status status = connection->Describe(); !status.ok()) return status;
  return Loader(std::move(connection));
}

Loader::Loader(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}
Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

absl::StatusOr<bool> Loader::Next(Batch& batch) { return connection_->Next(batch); }
const v1::PipelineDescription& Loader::description() const { return connection_->description(); }
int64_t Loader::step() const { return connection_->step(); }

}  // namespace ladle::client
