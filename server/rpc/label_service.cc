#include "server/rpc/label_service.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "core/base/status.h"
#include "core/labels/image_classes.h"
#include "core/labels/label_writer.h"
#include "core/pipeline/record_switch.h"
#include "core/pipeline/scoring.h"
#include "core/targets/objects/taught_objects.h"
#include "core/targets/segmentation/predicted_masks.h"
#include "server/rpc/request_reader.h"

namespace ladle {
namespace {

using Opening = v1::WriteLabelsRequest::Opening;

absl::StatusOr<Scoring> FindScoring(Catalog& catalog, MemoryBudget& budget,
                                    const Opening& opening) {
  if (!opening.has_plan()) return Scoring::Of(catalog, opening.dataset());
  LADLE_ASSIGN_OR_RETURN(
      auto pipeline,
      At("the scoring loader", RequestReader(catalog, budget).BuildPlan(opening.plan())));
  return Scoring::Of(catalog, opening.dataset(), opening.version(), opening.plan(),
                     std::move(pipeline));
}

absl::StatusOr<LabelWriter> OpenWriter(const Catalog& catalog, const Scoring& scoring,
                                       const Opening& opening) {
  const v1::LabelKind kind = LabelKindOf(opening.plan().pipeline());
  int num_classes = opening.num_classes();
  if (num_classes == 0) num_classes = catalog.NumClassesOf(scoring.dataset, kind);
  if (num_classes == 0 && opening.has_plan()) num_classes = opening.plan().pipeline().num_classes();
  const Catalog::Classes named = catalog.NamedClassesOf(scoring.dataset, kind);
  return LabelWriter::Open(scoring.store,
                           {.version = opening.version(),
                            .rank = opening.rank(),
                            .world_size = WorldSizeOrOne(opening.world_size()),
                            .num_classes = num_classes,
                            .named_classes = named.count,
                            .numbering = named.numbering,
                            .top_k = opening.top_k(),
                            .draft_id = opening.draft(),
                            .keep_first = opening.keep_first(),
                            .num_augmentations = scoring.num_augmentations,
                            .recipe = scoring.recipe,
                            .base = opening.base().empty() ? scoring.base() : opening.base()});
}

absl::Status AddRows(const v1::WriteLabelsRequest& request, const Scoring& scoring,
                     LabelWriter& writer) {
  if (request.has_boxes()) {
    if (scoring.pipeline == nullptr || !scoring.pipeline->spec().has_detection()) {
      return Invalid("boxes need the plan of a scoring pipeline that has `detection`");
    }
    return AddBoxes(request, *scoring.pipeline->sources()[scoring.source].dataset, writer);
  }
  if (request.has_masks()) {
    if (scoring.pipeline == nullptr || !scoring.pipeline->spec().has_segmentation()) {
      return Invalid("masks need the plan of a scoring pipeline that has `segmentation`");
    }
    return AddMasks(request, scoring.pipeline->spec(),
                    *scoring.pipeline->sources()[scoring.source].dataset, writer);
  }
  return writer.Add({request.index(), request.probabilities(), request.classes(),
                     request.cut_from(), request.augmentation(), request.embeddings(),
                     request.embedding_dtype()});
}

absl::StatusOr<v1::WriteLabelsResponse> Answer(const v1::WriteLabelsRequest& request,
                                               const Scoring& scoring, LabelWriter& writer) {
  v1::WriteLabelsResponse response;
  response.set_draft(writer.draft_id());
  response.set_earlier_are_stored(writer.AllIsStored());
  LADLE_RETURN_IF_ERROR(AddRows(request, scoring, writer));
  if (request.close()) {
    LADLE_ASSIGN_OR_RETURN(*response.mutable_version(), writer.Close());
  } else if (!request.hold()) {
    LADLE_RETURN_IF_ERROR(writer.Flush());
  }
  return response;
}

// If `request` is the first part of a large one, replaces it with the whole.
absl::Status JoinParts(LabelService::WriteStream& stream, v1::WriteLabelsRequest& request) {
  constexpr size_t kMaxJoinedBytes = 64 << 20;
  if (request.part().empty()) return absl::OkStatus();
  std::string whole;
  while (!request.part().empty()) {
    if (whole.size() + request.part().size() > kMaxJoinedBytes) {
      return Invalid("the parts of a request have more than ", kMaxJoinedBytes, " bytes");
    }
    whole += request.part();
    if (!stream.Read(&request)) return absl::CancelledError("the stream ended within a request");
  }
  return request.ParseFromString(whole) ? absl::OkStatus() : Invalid("the parts make no request");
}

absl::Status Write(const Backend& backend, const grpc::ServerContext& context,
                   LabelService::WriteStream& stream) {
  v1::WriteLabelsRequest request;
  if (!stream.Read(&request)) return Invalid("no request was sent");
  const std::string dataset = request.opening().dataset();
  std::shared_ptr<Catalog> catalog = backend.catalog.current();
  LADLE_ASSIGN_OR_RETURN(const Scoring scoring,
                         FindScoring(*catalog, *backend.budget, request.opening()));
  LADLE_ASSIGN_OR_RETURN(LabelWriter writer, OpenWriter(*catalog, scoring, request.opening()));
  if (scoring.pipeline == nullptr) KeepRecordsOf(*catalog, scoring.dataset);
  // Scoring may take hours, in which a reload should be able to free the other datasets.
  catalog = nullptr;
  // A teacher that has died cannot ask for this. One that lives sends its rows again if it fails.
  const absl::Cleanup store_held_rows = [&] { writer.Flush().IgnoreError(); };
  do {
    LADLE_RETURN_IF_ERROR(JoinParts(stream, request));
    LADLE_RETURN_IF_ERROR(backend.gate.CheckStillWelcome(TokenOf(context), Right::kWriteLabels));
    LADLE_ASSIGN_OR_RETURN(const Gate::Pass pass, backend.gate.Enter(context, Right::kWriteLabels,
                                                                     CallKind::kWithinStream));
    LADLE_ASSIGN_OR_RETURN(v1::WriteLabelsResponse response, Answer(request, scoring, writer));
    response.set_records_hash(scoring.records_hash);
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
