#include "server/service.h"

#include "core/base/status.h"
#include "core/batch/describe.h"
#include "core/explain/inspector.h"
#include "core/explain/png.h"
#include "core/pipeline/plan_check.h"
#include "server/stream_reactor.h"

namespace ladle {
namespace {

absl::Status DescribeRequested(Catalog& catalog, const v1::DescribePipelineRequest& request,
                               v1::PipelineDescription& response) {
  LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec,
                         catalog.FindSpec(request.pipeline(), request.overrides()));
  catalog.ReopenFailedDatasets(spec);
  LADLE_ASSIGN_OR_RETURN(const auto pipeline, catalog.Build(Resumed(spec, request.resume())));
  if (request.has_resume() && !request.allow_changes()) {
    LADLE_RETURN_IF_ERROR(At("the saved state is for other batches",
                             CheckSameBatches(request.resume(), pipeline->plan())));
  }
  LADLE_ASSIGN_OR_RETURN(response,
                         Describe(pipeline, request.rank(), WorldSizeOrOne(request.world_size())));
  return absl::OkStatus();
}

absl::Status DescribeSwitched(Catalog& catalog, const v1::SwitchPipelineRequest& request,
                              v1::PipelineDescription& response) {
  LADLE_ASSIGN_OR_RETURN(const Course course, Switched(request.plan(), request.change()));
  catalog.ReopenFailedDatasets(course.spec);
  LADLE_ASSIGN_OR_RETURN(const auto pipeline, catalog.Build(course));
  LADLE_RETURN_IF_ERROR(At("this server would give other batches than the stream began with",
                           CheckOnlySwitched(request.plan(), request.change(), pipeline->plan())));
  LADLE_ASSIGN_OR_RETURN(response,
                         Describe(pipeline, request.rank(), WorldSizeOrOne(request.world_size())));
  return absl::OkStatus();
}

absl::StatusOr<BatchMaker> MakerOfRow(const Backend& backend, v1::ExplainRowRequest request) {
  if (request.stream() != 0) {
    LADLE_ASSIGN_OR_RETURN(const v1::StreamBatchesRequest opening,
                           backend.open_streams.RequestOf(request.stream()));
    *request.mutable_plan() = opening.plan();
    request.set_rank(opening.rank());
    request.set_world_size(opening.world_size());
  }
  std::shared_ptr<const Pipeline> pipeline;
  if (request.has_plan()) {
    LADLE_ASSIGN_OR_RETURN(pipeline, backend.catalog.Build(request.plan()));
  } else {
    LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec,
                           backend.catalog.FindSpec(request.pipeline(), request.overrides()));
    LADLE_ASSIGN_OR_RETURN(pipeline, backend.catalog.Build(spec));
  }
  return BatchMaker::Create(pipeline, {request.rank(), WorldSizeOrOne(request.world_size())});
}

}  // namespace

grpc::Status Service::ListPipelines(grpc::ServerContext*, const v1::ListPipelinesRequest*,
                                    v1::ListPipelinesResponse* response) {
  for (const std::string& name : backend_.catalog.PipelineNames()) {
    v1::ListPipelinesResponse::Entry& entry = *response->add_pipelines();
    entry.set_name(name);
    entry.set_error(AsUtf8(CheckServable(backend_.catalog, name).message()));
  }
  return grpc::Status::OK;
}

grpc::Status Service::DescribePipeline(grpc::ServerContext*,
                                       const v1::DescribePipelineRequest* request,
                                       v1::PipelineDescription* response) {
  return ToGrpc(DescribeRequested(backend_.catalog, *request, *response));
}

grpc::Status Service::SwitchPipeline(grpc::ServerContext*, const v1::SwitchPipelineRequest* request,
                                     v1::PipelineDescription* response) {
  return ToGrpc(DescribeSwitched(backend_.catalog, *request, *response));
}

BatchReactor* Service::StreamBatches(grpc::CallbackServerContext* context) {
  return NewStreamReactor(backend_, context->peer());
}

grpc::Status Service::ListStreams(grpc::ServerContext*, const v1::ListStreamsRequest*,
                                  v1::ListStreamsResponse* response) {
  *response = backend_.open_streams.List();
  return grpc::Status::OK;
}

absl::Status Service::Inspect(const grpc::ServerContext& context,
                              const v1::ExplainRowRequest& request,
                              absl::FunctionRef<absl::Status(RowInspection&)> use) {
  LADLE_ASSIGN_OR_RETURN(const BatchMaker maker, MakerOfRow(backend_, request));
  const absl::MutexLock lock(inspecting_mu_);
  return Guarded([&]() -> absl::Status {
    StepInspector inspector(maker, request.step(), [&] { return context.IsCancelled(); });
    LADLE_ASSIGN_OR_RETURN(RowInspection row, inspector.Inspect(request.row()));
    return use(row);
  });
}

grpc::Status Service::ExplainRow(grpc::ServerContext* context, const v1::ExplainRowRequest* request,
                                 v1::RowExplanation* response) {
  return ToGrpc(Inspect(*context, *request, [&](RowInspection& row) {
    *response = row.explanation();
    return absl::OkStatus();
  }));
}

grpc::Status Service::RenderRow(grpc::ServerContext* context, const v1::RenderRowRequest* request,
                                v1::RenderRowResponse* response) {
  return ToGrpc(Inspect(*context, request->of(), [&](RowInspection& row) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const ImageView picture,
                           request->has_after_op()
                               ? row.PictureAfter(request->view(), request->after_op())
                               : row.FinalPicture(request->view()));
    response->set_png(SmallPng(picture));
    return absl::OkStatus();
  }));
}

}  // namespace ladle
