#include "server/service.h"

#include "absl/strings/escaping.h"
#include "core/base/status.h"
#include "core/batch/describe.h"
#include "core/pipeline/plan_check.h"
#include "server/stream_reactor.h"
#include "utf8_validity.h"

namespace ladle {
namespace {

absl::Status DescribeRequested(Catalog& catalog, const v1::DescribePipelineRequest& request,
                               v1::PipelineDescription& response) {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec,
                         catalog.FindSpec(request.pipeline(), request.overrides()));
  catalog.ReopenFailedDatasets(spec);
  LADLE_ASSIGN_OR_RETURN(const auto pipeline, catalog.Build(spec));
  if (request.has_resume()) {
    LADLE_RETURN_IF_ERROR(At("the saved state is for other batches",
                             CheckSameBatches(request.resume(), pipeline->plan())));
  }
  LADLE_ASSIGN_OR_RETURN(response,
                         Describe(pipeline, request.rank(), WorldSizeOrOne(request.world_size())));
  return absl::OkStatus();
}

}  // namespace

grpc::Status Service::ListPipelines(grpc::ServerContext*, const v1::ListPipelinesRequest*,
                                    v1::ListPipelinesResponse* response) {
  for (const std::string& name : backend_.catalog.PipelineNames()) {
    v1::ListPipelinesResponse::Entry& entry = *response->add_pipelines();
    entry.set_name(name);
    // File names need not be UTF-8, but protobuf strings must.
    const std::string error(backend_.catalog.Build(name).status().message());
    entry.set_error(utf8_range::IsStructurallyValid(error) ? error : absl::CHexEscape(error));
  }
  return grpc::Status::OK;
}

grpc::Status Service::DescribePipeline(grpc::ServerContext*,
                                       const v1::DescribePipelineRequest* request,
                                       v1::PipelineDescription* response) {
  return ToGrpc(DescribeRequested(backend_.catalog, *request, *response));
}

BatchReactor* Service::StreamBatches(grpc::CallbackServerContext*) {
  return NewStreamReactor(backend_);
}

}  // namespace ladle
