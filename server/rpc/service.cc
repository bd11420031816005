#include "server/rpc/service.h"

#include <atomic>
#include <chrono>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"
#include "core/base/thread_scratch.h"
#include "core/batch/describe.h"
#include "core/batch/read_pattern.h"
#include "core/pipeline/data_hashes.h"
#include "core/pipeline/open_questions.h"
#include "core/pipeline/record_switch.h"
#include "core/scheduling/memory_needs.h"
#include "core/scheduling/worker_scratch.h"
#include "core/tools/explain/inspector.h"
#include "core/tools/explain/png.h"
#include "server/rpc/request_reader.h"
#include "server/rpc/stream_reactor.h"

namespace ladle {
namespace {

// How often a call whose work is still queued looks whether anyone wants it done.
constexpr std::chrono::milliseconds kQueuedCallPoll{100};

grpc::Status Read(const Backend& backend, grpc::ServerContext& context, CallKind kind,
                  absl::FunctionRef<absl::Status(Catalog&)> call) {
  return backend.gate.Run(context, Right::kRead, kind, [&] {
    absl::Status status = call(*backend.catalog.current());
    backend.metrics.CountMemoryRefusal(status);
    return status;
  });
}

// Has `work` done on one of `threads`, and waits for it. If the caller leaves or the server drains
// while the work is still queued, it is never done.
absl::Status RunOn(TaskThreads& threads, TaskThreads::Topic topic,
                   const grpc::ServerContext& context, const Gate& gate,
                   absl::FunctionRef<absl::Status()> work) {
  struct Shared {
    // Set by whichever comes first: the thread that starts the work, or the call that gives up.
    std::atomic<bool> claimed = false;
    std::promise<absl::Status> outcome;
  };
  const auto shared = std::make_shared<Shared>();
  std::future<absl::Status> outcome = shared->outcome.get_future();
  threads.Add(
      [shared, work] {
        if (!shared->claimed.exchange(true)) shared->outcome.set_value(Guarded(work));
      },
      topic);
  while (outcome.wait_for(kQueuedCallPoll) != std::future_status::ready) {
    absl::Status wanted = context.IsCancelled() ? absl::CancelledError() : gate.CheckOpen();
    if (!wanted.ok() && !shared->claimed.exchange(true)) return wanted;
  }
  return outcome.get();
}

const v1::Plan& PlanBefore(const v1::DescribePipelineRequest& request) { return request.resume(); }
const v1::Plan& PlanBefore(const v1::SwitchPipelineRequest& request) { return request.plan(); }

// All the ranks of a job ask at once, and may have to wait minutes for one scan of the labels. So
// they count as unary calls only until their topic is known, and then queue by it.
template <typename Request>
grpc::Status DescribeRequested(const Backend& backend, grpc::ServerContext& context,
                               const Request& request, v1::PipelineDescription& response) {
  TaskThreads::Topic topic = {};
  grpc::Status understood = Read(backend, context, CallKind::kUnary, [&](Catalog& catalog) {
    LADLE_ASSIGN_OR_RETURN(topic, RequestReader(catalog, *backend.budget).TopicOf(request));
    return absl::OkStatus();
  });
  if (!understood.ok()) return understood;
  return Read(backend, context, CallKind::kQueued, [&](Catalog& catalog) {
    return RunOn(backend.openers, topic, context, backend.gate, [&] {
      RequestReader reader(catalog, *backend.budget);
      LADLE_ASSIGN_OR_RETURN(const auto pipeline, reader.Build(request));
      LADLE_ASSIGN_OR_RETURN(
          response, Describe(pipeline, request.rank(), WorldSizeOrOne(request.world_size())));
      for (const std::string& advice : ReadingAdvice(*pipeline, catalog.cache())) {
        response.add_advice(advice);
      }
      for (const std::string& advice : KeepRecordsOf(catalog, *pipeline)) {
        response.add_advice(advice);
      }
      RestoreHashes(catalog, PlanBefore(request), *response.mutable_plan());
      NoteOpenQuestions(*pipeline, PlanBefore(request), *response.mutable_plan());
      return absl::OkStatus();
    });
  });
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
         images / maker.layout().rows * kCopiesOfTheRow + needs.state;
}

}  // namespace

grpc::Status Service::ListPipelines(grpc::ServerContext* context, const v1::ListPipelinesRequest*,
                                    v1::ListPipelinesResponse* response) {
  return Read(backend_, *context, CallKind::kUnary, [&](Catalog& catalog) {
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
  return DescribeRequested(backend_, *context, *request, *response);
}

grpc::Status Service::SwitchPipeline(grpc::ServerContext* context,
                                     const v1::SwitchPipelineRequest* request,
                                     v1::PipelineDescription* response) {
  return DescribeRequested(backend_, *context, *request, *response);
}

BatchReactor* Service::StreamBatches(grpc::CallbackServerContext* context) {
  return NewStreamReactor(backend_, *context);
}

grpc::Status Service::ListStreams(grpc::ServerContext* context, const v1::ListStreamsRequest*,
                                  v1::ListStreamsResponse* response) {
  return Read(backend_, *context, CallKind::kUnary, [&](Catalog&) {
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
    size_t scratch = WorkerScratch::kOrdinaryBytes;
    const auto reserve_scratch = [&](size_t wanted) {
      if (wanted <= scratch) return absl::OkStatus();
      LADLE_RETURN_IF_ERROR(reader.Reserve(bytes + wanted));
      scratch = wanted;
      return absl::OkStatus();
    };
    const absl::Cleanup freer = FreeThreadScratch;
    StepInspector inspector(
        maker, request.step(), [&] { return context.IsCancelled(); }, reserve_scratch);
    LADLE_ASSIGN_OR_RETURN(RowInspection row, inspector.Inspect(request.row()));
    return use(row);
  };
  return Read(backend_, context, CallKind::kUnary, [&](Catalog& catalog) {
    return RunOn(inspector_, {}, context, backend_.gate, [&] { return inspect(catalog); });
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
