#include "server/service.h"

#include "core/base/status.h"
#include "core/batch/describe.h"
#include "core/explain/inspector.h"
#include "core/explain/png.h"
#include "core/pipeline/plan_check.h"
#include "core/scheduling/memory_needs.h"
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

absl::StatusOr<BatchMaker> MakerOfRow(const Catalog& catalog, const OpenStreams& open_streams,
                                      const v1::ExplainRowRequest& request) {
  OpenStreams::Served served = {nullptr, request.rank(), request.world_size()};
  if (request.stream() != 0) {
    LADLE_ASSIGN_OR_RETURN(served, open_streams.Find(request.stream()));
  } else if (request.has_plan()) {
    LADLE_ASSIGN_OR_RETURN(served.pipeline, catalog.Build(request.plan()));
  } else {
    LADLE_ASSIGN_OR_RETURN(const v1::Pipeline spec,
                           catalog.FindSpec(request.pipeline(), request.overrides()));
    LADLE_ASSIGN_OR_RETURN(served.pipeline, catalog.Build(spec));
  }
  return BatchMaker::Create(served.pipeline, {served.rank, WorldSizeOrOne(served.world_size)});
}

absl::StatusOr<MemoryBudget::Reservation> ReserveInspection(const Backend& backend,
                                                            const BatchMaker& maker) {
  constexpr absl::Duration kPatience = absl::Seconds(5);
  // As uint8 after each op, as floats, and as a picture.
  constexpr size_t kCopiesOfTheRow = 8;
  LADLE_ASSIGN_OR_RETURN(const MemoryNeeds needs, MemoryNeeds::Of(maker));
  const size_t images = maker.layout().bytes;
  // Only `batch_transforms` have the other rows made, and then kept in a copy as well.
  const bool whole_batch = !maker.pipeline().spec().batch_transforms().empty();
  auto reservation =
      backend.budget->Await((whole_batch ? needs.batch + images : needs.batch - images) +
                                images / maker.layout().rows * kCopiesOfTheRow + needs.worker,
                            kPatience);
  backend.metrics.CountMemoryRefusal(reservation.status());
  return reservation;
}

}  // namespace

grpc::Status Service::Read(grpc::ServerContext& context,
                           absl::FunctionRef<absl::Status(Catalog&)> call) {
  return backend_.gate.Run(context, Right::kRead, CallKind::kUnary,
                           [&] { return call(*backend_.catalog.current()); });
}

grpc::Status Service::ListPipelines(grpc::ServerContext* context, const v1::ListPipelinesRequest*,
                                    v1::ListPipelinesResponse* response) {
  return Read(*context, [&](Catalog& catalog) {
    for (const std::string& name : catalog.PipelineNames()) {
      v1::ListPipelinesResponse::Entry& entry = *response->add_pipelines();
      entry.set_name(name);
      entry.set_error(AsUtf8(CheckServable(catalog, name).message()));
    }
    return absl::OkStatus();
  });
}

grpc::Status Service::DescribePipeline(grpc::ServerContext* context,
                                       const v1::DescribePipelineRequest* request,
                                       v1::PipelineDescription* response) {
  return Read(*context,
              [&](Catalog& catalog) { return DescribeRequested(catalog, *request, *response); });
}

grpc::Status Service::SwitchPipeline(grpc::ServerContext* context,
                                     const v1::SwitchPipelineRequest* request,
                                     v1::PipelineDescription* response) {
  return Read(*context,
              [&](Catalog& catalog) { return DescribeSwitched(catalog, *request, *response); });
}

BatchReactor* Service::StreamBatches(grpc::CallbackServerContext* context) {
  return NewStreamReactor(backend_, *context);
}

grpc::Status Service::ListStreams(grpc::ServerContext* context, const v1::ListStreamsRequest*,
                                  v1::ListStreamsResponse* response) {
  return Read(*context, [&](Catalog&) {
    *response = backend_.open_streams.List();
    return absl::OkStatus();
  });
}

grpc::Status Service::Inspect(grpc::ServerContext& context, const v1::ExplainRowRequest& request,
                              absl::FunctionRef<absl::Status(RowInspection&)> use) {
  return Read(context, [&](Catalog& catalog) {
    LADLE_ASSIGN_OR_RETURN(const BatchMaker maker,
                           MakerOfRow(catalog, backend_.open_streams, request));
    const absl::MutexLock lock(inspecting_mu_);
    if (context.IsCancelled()) return absl::CancelledError();
    LADLE_ASSIGN_OR_RETURN(const auto reservation, ReserveInspection(backend_, maker));
    StepInspector inspector(maker, request.step(), [&] { return context.IsCancelled(); });
    LADLE_ASSIGN_OR_RETURN(RowInspection row, inspector.Inspect(request.row()));
    return use(row);
  });
}

grpc::Status Service::ExplainRow(grpc::ServerContext* context, const v1::ExplainRowRequest* request,
                                 v1::RowExplanation* response) {
  return Inspect(*context, *request, [&](RowInspection& row) {
    *response = row.explanation();
    return absl::OkStatus();
  });
}

grpc::Status Service::RenderRow(grpc::ServerContext* context, const v1::RenderRowRequest* request,
                                v1::RenderRowResponse* response) {
  return Inspect(*context, request->of(), [&](RowInspection& row) -> absl::Status {
    LADLE_ASSIGN_OR_RETURN(const ImageView picture,
                           request->has_after_op()
                               ? row.PictureAfter(request->view(), request->after_op())
                               : row.FinalPicture(request->view()));
    response->set_png(SmallPng(picture));
    return absl::OkStatus();
  });
}

}  // namespace ladle
