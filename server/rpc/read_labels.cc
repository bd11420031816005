// The ReadLabels call of LabelService.

#include <optional>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/config/checks.h"
#include "core/labels/label_rows.h"
#include "core/labels/version_store.h"
#include "core/pipeline/version_classes.h"
#include "core/tools/review/mask_export.h"
#include "server/rpc/label_service.h"

namespace ladle {
namespace {

// A piece is held as columns, as a message, and as the bytes that are being sent.
constexpr size_t kCopiesOfAPiece = 3;
// After this long without memory for a mask, the client had better try another replica.
constexpr absl::Duration kPatience = absl::Seconds(5);

struct Reading {
  LabelRows rows;
  std::string snapshot;
  std::vector<std::string> class_names;

  // Only for a version of masks.
  struct Masks {
    std::shared_ptr<const LabelVersion> version;
    std::shared_ptr<const Dataset> dataset;
    bool with_confidences = false;
  };
  std::optional<Masks> masks = {};
};

absl::StatusOr<Reading> OpenReading(Catalog& catalog, const v1::ReadLabelsRequest& request) {
  LADLE_RETURN_IF_ERROR(CheckVersionName(request.version()));
  LADLE_RETURN_IF_ERROR(CheckRange("start", request.start(), {0}));
  LADLE_ASSIGN_OR_RETURN(const auto store, catalog.FindVersions(request.dataset()));
  LADLE_ASSIGN_OR_RETURN(const auto version, store->Open(request.version()));
  std::string snapshot = HashAsText(version->hash()) + HashAsText(store->data().records_hash);
  if (!request.snapshot().empty() && request.snapshot() != snapshot) {
    return absl::FailedPreconditionError(
        absl::StrCat("label version ", Quoted(request.version()), " or its dataset has changed ",
                     "since the first rows were read; read it again from the start"));
  }
  const bool has_masks = version->format().kind == v1::LABEL_KIND_MASKS;
  LabelRows::Query query = {.probabilities = request.probabilities() && !has_masks};
  // Nothing tells how large a mask is before it is read.
  if (has_masks) query.max_piece_rows = 1;
  LADLE_RETURN_IF_ERROR(query.Check(version->format()));
  if (request.unscored()) query.wants = [](int64_t) { return true; };
  if (!request.omit_keys()) {
    LADLE_ASSIGN_OR_RETURN(query.keys, store->keys());
  }
  Reading reading = {LabelRows(version, std::move(query)), std::move(snapshot), {}};
  if (has_masks) reading.masks = {version, store->data().dataset, request.probabilities()};
  if (request.class_names()) {
    reading.class_names = ClassNamesOf(*version, store->data(), catalog, request.dataset());
  }
  return reading;
}

v1::ReadLabelsResponse HeaderOf(const Reading& reading) {
  v1::ReadLabelsResponse response;
  v1::ReadLabelsResponse::Header& header = *response.mutable_header();
  const LabelRows::Columns& has = reading.rows.columns();
  header.set_snapshot(reading.snapshot);
  header.set_num_rows(reading.rows.CountRows());
  header.set_num_class_names(static_cast<int>(reading.class_names.size()));
  header.set_output_size(has.output_size);
  header.add_columns("index");
  if (has.key) header.add_columns("key");
  if (has.augmentation) header.add_columns("augmentation");
  if (has.label) header.add_columns("label");
  if (has.label) header.add_columns("confidence");
  if (has.box) header.add_columns("box");
  if (has.classes) header.add_columns("classes");
  if (has.probabilities) header.add_columns("probabilities");
  if (has.embedding) header.add_columns("embedding");
  if (reading.masks) header.add_columns("mask");
  if (reading.masks && reading.masks->with_confidences) header.add_columns("pixel_confidence");
  return response;
}

// Takes about a piece's worth off the front of `names`.
v1::ReadLabelsResponse TakeNames(std::span<const std::string>& names) {
  v1::ReadLabelsResponse response;
  for (size_t bytes = 0; !names.empty() && bytes < LabelRows::kPieceBytes;) {
    response.add_class_names(names.front());
    bytes += sizeof(std::string) + names.front().size();
    names = names.subspan(1);
  }
  return response;
}

absl::StatusOr<v1::ReadLabelsResponse> NextRows(LabelRows& rows) {
  LADLE_ASSIGN_OR_RETURN(LabelPiece piece, rows.Next());
  v1::ReadLabelsResponse response;
  const auto copy = [](const auto& from, auto* to) { to->Assign(from.begin(), from.end()); };
  copy(piece.index, response.mutable_index());
  copy(piece.augmentation, response.mutable_augmentation());
  copy(piece.label, response.mutable_label());
  copy(piece.confidence, response.mutable_confidence());
  copy(piece.box, response.mutable_box());
  copy(piece.classes, response.mutable_classes());
  copy(piece.probabilities, response.mutable_probabilities());
  copy(piece.embedding, response.mutable_embedding());
  response.mutable_key()->Reserve(static_cast<int>(piece.key.size()));
  for (std::string& key : piece.key) response.add_key(std::move(key));
  return response;
}

// The piece ends once its masks are large, either as they travel or as the client will hold them.
absl::StatusOr<v1::ReadLabelsResponse> NextMasks(LabelRows& rows, const Reading::Masks& masks,
                                                 MemoryBudget& budget) {
  v1::ReadLabelsResponse response;
  // A row of a few bytes may stand for a huge photo's mask.
  MemoryBudget::Reservation reservation;
  const ReserveBytes reserve = [&](size_t bytes) -> absl::Status {
    if (bytes <= reservation.bytes()) return absl::OkStatus();
    reservation = {};
    LADLE_ASSIGN_OR_RETURN(reservation, budget.Await(bytes, kPatience));
    return absl::OkStatus();
  };
  for (size_t bytes = 0; bytes < LabelRows::kPieceBytes;) {
    LADLE_ASSIGN_OR_RETURN(v1::ReadLabelsResponse row, NextRows(rows));
    if (row.index().empty()) break;
    v1::ReadLabelsResponse::Mask& mask = *row.add_masks();
    LADLE_RETURN_IF_ERROR(DeflateMask(*masks.version, *masks.dataset, row.index(0),
                                      masks.with_confidences, reserve, mask));
    bytes += row.ByteSizeLong() + size_t{1} * mask.height() * mask.width();
    response.MergeFrom(row);
  }
  return response;
}

// Makes a piece only once gRPC has taken the one before, so a slow client holds no more memory than
// a quick one.
absl::Status StreamLabels(const Backend& backend, const grpc::ServerContext& context,
                          const v1::ReadLabelsRequest& request,
                          grpc::ServerWriter<v1::ReadLabelsResponse>& stream) {
  LADLE_ASSIGN_OR_RETURN(Reading reading, OpenReading(*backend.catalog.current(), request));
  // The stream cannot give its piece up while the client is slow, so that counts as its own state.
  LADLE_ASSIGN_OR_RETURN(
      const MemoryBudget::Reservation reservation,
      backend.budget->Admit(kCopiesOfAPiece * reading.rows.max_piece_bytes(), 0, {}));
  reading.rows.Skip(request.start());
  std::span<const std::string> names = reading.class_names;
  for (v1::ReadLabelsResponse response = HeaderOf(reading); stream.Write(response);) {
    LADLE_RETURN_IF_ERROR(backend.gate.CheckStillWelcome(TokenOf(context), Right::kRead));
    if (!names.empty()) {
      response = TakeNames(names);
      continue;
    }
    LADLE_ASSIGN_OR_RETURN(response, reading.masks
                                         ? NextMasks(reading.rows, *reading.masks, *backend.budget)
                                         : NextRows(reading.rows));
    if (response.index().empty()) return absl::OkStatus();
  }
  return absl::CancelledError("the client has gone");
}

}  // namespace

grpc::Status LabelService::ReadLabels(grpc::ServerContext* context,
                                      const v1::ReadLabelsRequest* request,
                                      grpc::ServerWriter<v1::ReadLabelsResponse>* stream) {
  return backend_.gate.Run(*context, Right::kRead, CallKind::kStream,
                           [&] { return StreamLabels(backend_, *context, *request, *stream); });
}

}  // namespace ladle
