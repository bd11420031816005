#include "server/rpc/label_service.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/labels/label_writer.h"

namespace ladle {
namespace {

absl::StatusOr<LabelWriter> OpenWriter(Catalog& catalog,
                                       const v1::WriteLabelsRequest::Opening& opening) {
  LADLE_ASSIGN_OR_RETURN(auto store, catalog.FindVersions(opening.dataset()));
  const int num_classes =
      opening.num_classes() != 0 ? opening.num_classes() : catalog.NumClassesOf(opening.dataset());
  const Catalog::Classes named = catalog.NamedClassesOf(opening.dataset());
  return LabelWriter::Open(std::move(store), {.version = opening.version(),
                                              .rank = opening.rank(),
                                              .world_size = WorldSizeOrOne(opening.world_size()),
                                              .num_classes = num_classes,
                                              .named_classes = named.count,
                                              .numbering = named.numbering,
                                              .top_k = opening.top_k(),
                                              .draft_id = opening.draft(),
                                              .keep_first = opening.keep_first()});
}

absl::StatusOr<v1::WriteLabelsResponse> Answer(const v1::WriteLabelsRequest& request,
                                               LabelWriter& writer) {
  v1::WriteLabelsResponse response;
  response.set_draft(writer.draft_id());
  response.set_earlier_are_stored(writer.AllIsStored());
  LADLE_RETURN_IF_ERROR(writer.Add(
      {request.index(), request.probabilities(), request.classes(), request.cut_from()}));
  if (request.close()) {
    LADLE_ASSIGN_OR_RETURN(*response.mutable_version(), writer.Close());
  } else if (!request.hold()) {
    LADLE_RETURN_IF_ERROR(writer.Flush());
  }
  return response;
}

absl::Status Write(const Backend& backend, const grpc::ServerContext& context,
                   LabelService::WriteStream& stream) {
  v1::WriteLabelsRequest request;
  if (!stream.Read(&request)) return Invalid("no request was sent");
  const std::string dataset = request.opening().dataset();
  LADLE_ASSIGN_OR_RETURN(LabelWriter writer,
                         OpenWriter(*backend.catalog.current(), request.opening()));
  // A teacher that has died cannot ask for this. One that lives sends its rows again if it fails.
  const absl::Cleanup store_held_rows = [&] { writer.Flush().IgnoreError(); };
  do {
    LADLE_RETURN_IF_ERROR(backend.gate.CheckStillWelcome(TokenOf(context), Right::kWriteLabels));
    LADLE_ASSIGN_OR_RETURN(const Gate::Pass pass, backend.gate.Enter(context, Right::kWriteLabels,
                                                                     CallKind::kWithinStream));
    LADLE_ASSIGN_OR_RETURN(const v1::WriteLabelsResponse response, Answer(request, writer));
    backend.metrics.CountLabelRows(
        dataset, std::ranges::count_if(request.index(), [](int64_t index) { return index >= 0; }));
    stream.Write(response);
  } while (!request.close() && stream.Read(&request));
  return absl::OkStatus();
}

}  // namespace

grpc::Status LabelService::ListLabelVersions(grpc::ServerContext* context,
                                             const v1::ListLabelVersionsRequest* request,
                                             v1::ListLabelVersionsResponse* response) {
  return backend_.gate.Run(*context, Right::kRead, CallKind::kUnary, [&] {
    LADLE_ASSIGN_OR_RETURN(const auto store,
                           backend_.catalog.current()->FindVersions(request->dataset()));
    LADLE_ASSIGN_OR_RETURN(const std::vector<v1::LabelVersionInfo> versions, store->List());
    response->mutable_versions()->Assign(versions.begin(), versions.end());
    return absl::OkStatus();
  });
}

grpc::Status LabelService::WriteLabels(grpc::ServerContext* context, WriteStream* stream) {
  return backend_.gate.Run(*context, Right::kWriteLabels, CallKind::kStream,
                           [&] { return Write(backend_, *context, *stream); });
}

grpc::Status LabelService::DeleteLabelVersion(grpc::ServerContext* context,
                                              const v1::DeleteLabelVersionRequest* request,
                                              v1::DeleteLabelVersionResponse*) {
  return backend_.gate.Run(*context, Right::kWriteLabels, CallKind::kUnary, [&] {
    LADLE_RETURN_IF_ERROR(CheckVersionName(request->version()));
    LADLE_ASSIGN_OR_RETURN(const auto store,
                           backend_.catalog.current()->FindVersions(request->dataset()));
    LADLE_RETURN_IF_ERROR(store->Delete(request->version()));
    LOG(INFO) << "label version " << Quoted(request->version()) << " of dataset "
              << Quoted(request->dataset()) << " is deleted";
    return absl::OkStatus();
  });
}

}  // namespace ladle
