#include "absl/log/log.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/pipeline/correct_labels.h"
#include "server/rpc/label_service.h"

namespace ladle {
namespace {

using Request = v1::WriteCorrectionsRequest;

// All of it is held in memory, a few times over. It is an export of some three million records.
constexpr size_t kMaxRequestBytes = 256 << 20;

absl::StatusOr<Request> Join(grpc::ServerReader<Request>& stream) {
  Request joined;
  size_t bytes = 0;
  for (Request part; stream.Read(&part); joined.MergeFrom(part)) {
    // An empty part takes room too.
    bytes += part.SpaceUsedLong();
    if (bytes > kMaxRequestBytes) {
      return Invalid("the corrections take more than ", kMaxRequestBytes >> 20,
                     " MiB; leave out the rows that are right, or use `ladle labels correct`");
    }
  }
  return joined;
}

absl::StatusOr<std::vector<Correction>> CorrectionsIn(const Request& request) {
  using enum Correction::Kind;
  std::vector<Correction> corrections;
  if (!request.table_name().empty() || !request.table().empty()) {
    LADLE_ASSIGN_OR_RETURN(
        corrections, ParseCorrections(request.table_name(), absl::StrJoin(request.table(), ""),
                                      /*exclude_all=*/false));
  }
  for (const Request::Correction& given : request.corrections()) {
    if (given.has_label()) {
      corrections.push_back({given.key(), kClassNumber, absl::StrCat(given.label())});
    } else if (given.has_class_name()) {
      corrections.push_back({given.key(), kClassName, given.class_name()});
    } else if (given.exclude()) {
      corrections.push_back({given.key(), kExclusion});
    } else {
      return Invalid("correcting ", Quoted(given.key()), ": give a class, or exclude it");
    }
  }
  return corrections;
}

}  // namespace

grpc::Status LabelService::WriteCorrections(grpc::ServerContext* context,
                                            grpc::ServerReader<Request>* stream,
                                            v1::WriteCorrectionsResponse* response) {
  return backend_.gate.Run(*context, Right::kWriteLabels, CallKind::kStream, [&] {
    LADLE_ASSIGN_OR_RETURN(const Request request, Join(*stream));
    // A stream that broke off ends just as a whole one does.
    if (context->IsCancelled()) return absl::CancelledError("the corrections were cut off");
    LADLE_ASSIGN_OR_RETURN(const std::vector<Correction> corrections, CorrectionsIn(request));
    LADLE_ASSIGN_OR_RETURN(
        *response->mutable_version(),
        CorrectLabels(*backend_.catalog.current(), request.dataset(),
                      {request.version(), request.base(), request.table_name()}, corrections));
    LOG(INFO) << "label version " << Quoted(request.version()) << " is published, with "
              << corrections.size() << " corrections";
    return absl::OkStatus();
  });
}

}  // namespace ladle
