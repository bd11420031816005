#pragma once

#include <grpcpp/create_channel.h>

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "ladle/v1/service.grpc.pb.h"
#include "server/server.h"
#include "tests/support/files.h"

namespace ladle {

// Sends arbitrary bytes, as requests, to a real server on a socket of its own.
class RequestDriver {
 public:
  // The first byte of an input, modulo their number.
  enum Kind : char { kOverrides, kDescribe, kSwitch, kStream, kRender, kKinds };

  RequestDriver() {
    dir_.Write("photos", PhotoShard(12));
    const std::string config = dir_.Write("config.yaml", R"(
datasets: {photos: {input_path: photos}}
pipelines:
  train: {global_batch_size: 4, sources: [dataset: photos], transforms: [resize: {size: 16}]}
)");
    server_ = Server::Start({.config_path = config,
                             .listen = "unix:" + (dir_.path() / "socket").string(),
                             .metrics_listen = "",
                             .threads = 2,
                             .memory_budget = size_t{3} << 29})
                  .value();
    stub_ = v1::Ladle::NewStub(
        grpc::CreateChannel(server_->address(), grpc::InsecureChannelCredentials()));
  }

  // Any status is fine but those that IsFault().
  grpc::Status Send(std::string_view input) {
    if (input.empty()) return grpc::Status::OK;
    const std::string_view bytes = input.substr(1);
    v1::PipelineDescription description;
    switch (static_cast<unsigned char>(input[0]) % kKinds) {
      case kOverrides:
        return DescribeAndStream(bytes);
      case kDescribe:
        return stub_->DescribePipeline(Context().get(), Parsed<v1::DescribePipelineRequest>(bytes),
                                       &description);
      case kSwitch:
        return stub_->SwitchPipeline(Context().get(), Parsed<v1::SwitchPipelineRequest>(bytes),
                                     &description);
      case kStream:
        return Stream(Parsed<v1::StreamBatchesRequest>(bytes));
      default:
        v1::RenderRowResponse picture;
        return stub_->RenderRow(Context().get(), Parsed<v1::RenderRowRequest>(bytes), &picture);
    }
  }

  // These are how an exception comes out.
  static bool IsFault(const grpc::Status& status) {
    return status.error_code() == grpc::INTERNAL || status.error_code() == grpc::UNKNOWN;
  }

  grpc::Status Describe(std::string_view overrides, v1::PipelineDescription& description) {
    v1::DescribePipelineRequest request;
    request.set_pipeline("train");
    // Protobuf would refuse to parse text that is not UTF-8.
    for (const char c : overrides) request.mutable_overrides()->push_back(c & 0x7f);
    return stub_->DescribePipeline(Context().get(), request, &description);
  }

 private:
  static std::unique_ptr<grpc::ClientContext> Context() {
    auto context = std::make_unique<grpc::ClientContext>();
    context->set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(10));
    return context;
  }

  template <typename Request>
  static Request Parsed(std::string_view bytes) {
    Request request;
    return request.ParseFromString(bytes) ? request : Request();
  }

  grpc::Status DescribeAndStream(std::string_view overrides) {
    v1::PipelineDescription description;
    if (grpc::Status status = Describe(overrides, description); !status.ok()) return status;
    v1::StreamBatchesRequest request;
    *request.mutable_plan() = description.plan();
    request.set_num_steps(1);
    return Stream(request);
  }

  // Leaves in mid-stream if there is much to read.
  grpc::Status Stream(const v1::StreamBatchesRequest& request) {
    constexpr int kMaxMessages = 20;
    const auto context = Context();
    const auto stream = stub_->StreamBatches(context.get());
    stream->WriteLast(request, {});
    v1::StreamBatchesResponse response;
    for (int count = 0; stream->Read(&response); ++count) {
      if (count == kMaxMessages) context->TryCancel();
    }
    return stream->Finish();
  }

  TempDir dir_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<v1::Ladle::Stub> stub_;
};

}  // namespace ladle
