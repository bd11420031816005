#include "server/service.h"

#include <future>

#include "core/base/status.h"
#include "core/batch/describe.h"
#include "core/explain/inspector.h"
#include "core/explain/png.h"
#include "core/scheduling/memory_needs.h"
#include "server/request_reader.h"
#include "server/stream_reactor.h"

namespace ladle {
namespace {

template <typename Request>
absl::Status DescribeRequested(RequestReader reader, const Request& request,
                               v1::PipelineDescription& response) {
  LADLE_ASSIGN_OR_RETURN(const auto pipeline, reader.Build(request));
  LADLE_ASSIGN_OR_RETURN(response,
                         Describe(pipeline, request.rank(), WorldSizeOrOne(request.world_size())));
  return absl::OkStatus();
}

absl::StatusOr<BatchMaker> MakerOfRow(RequestReader& reader, const OpenStreams& open_streams,
                                      const v1::ExplainRowRequest& request) {
  OpenStreams::Served served = {nullptr, request.rank(), request.world_size()};
  if (request.stream() != 0) {
    LADLE_ASSIGN_OR_RETURN(served, open_streams.Find(request.stream()));
  } else {
    LADLE_ASSIGN_OR_RETURN(served.pipeline, reader.Build(request));
  }
  return BatchMaker::Create(served.pipeline, {served.rank, WorldSizeOrOne(served.world_size)});
}

absl::StatusOr<size_t> BytesToInspect(const BatchMaker& maker) {
  // As uint8 after each op, as floats, and as a picture.
  constexpr size_t kCopiesOfTheRow = 8;
  LADLE_ASSIGN_OR_RETURN(const MemoryNeeds needs, MemoryNeeds::Of(maker));
  const size_t images = maker.layout().bytes;
  // Only `batch_transforms` have the other rows made, and then kept in a copy as well.
  const bool whole_batch = !maker.pipeline().spec().batch_transforms().empty();
  return (whole_batch ? needs.batch + images : needs.batch - images) +
         images / maker.layout().rows * kCopiesOfTheRow + needs.state + needs.worker;
}

}  // namespace

grpc::Status Service::Read(grpc::ServerContext& context,
                           absl::FunctionRef<absl::Status(Catalog&)> call) {
  return backend_.gate.Run(context, Right::kRead, CallKind::kUnary, [&] {
    absl::Status status = call(*backend_.catalog.current());
    backend_.metrics.CountMemoryRefusal(status);
    return status;
  });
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
  return Read(*context, [&](Catalog& catalog) {
    return DescribeRequested({catalog, *backend_.budget}, *request, *response);
  });
}

grpc::Status Service::SwitchPipeline(grpc::ServerContext* context,
                                     const v1::SwitchPipelineRequest* request,
                                     v1::PipelineDescription* response) {
  return Read(*context, [&](Catalog& catalog) {
    return DescribeRequested({catalog, *backend_.budget}, *request, *response);
  });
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
  const auto inspect = [&](Catalog& catalog) {
    if (context.IsCancelled()) return absl::CancelledError();
    RequestReader reader(catalog, *backend_.budget);
    LADLE_ASSIGN_OR_RETURN(const BatchMaker maker,
                           MakerOfRow(reader, backend_.open_streams, request));
    LADLE_ASSIGN_OR_RETURN(const size_t bytes, BytesToInspect(maker));
    LADLE_RETURN_IF_ERROR(reader.Reserve(bytes));
    StepInspector inspector(maker, request.step(), [&] { return context.IsCancelled(); });
    LADLE_ASSIGN_OR_RETURN(RowInspection row, inspector.Inspect(request.row()));
    return use(row);
  };
  return Read(context, [&](Catalog& catalog) {
    const auto status = std::make_shared<std::promise<absl::Status>>();
    std::future<absl::Status> done = status->get_future();
    inspector_.Add([&, status] { status->set_value(Guarded([&] { return inspect(catalog); })); });
    return done.get();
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
