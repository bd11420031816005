#pragma once

#include "ladle/v1/service.grpc.pb.h"
#include "server/backend.h"

namespace ladle {

// The gRPC face of the catalog and its streams. The unary calls may wait for storage, so they get
// threads of their own; streams never wait, so they use callbacks.
class Service final : public v1::Ladle::WithCallbackMethod_StreamBatches<v1::Ladle::Service> {
 public:
  explicit Service(const Backend& backend) : backend_(backend) {}

  grpc::Status ListPipelines(grpc::ServerContext*, const v1::ListPipelinesRequest*,
                             v1::ListPipelinesResponse* response) override;
  grpc::Status DescribePipeline(grpc::ServerContext*, const v1::DescribePipelineRequest* request,
                                v1::PipelineDescription* response) override;
  grpc::ServerBidiReactor<v1::StreamBatchesRequest, v1::StreamBatchesResponse>* StreamBatches(
      grpc::CallbackServerContext*) override;

 private:
  const Backend backend_;
};

}  // namespace ladle
