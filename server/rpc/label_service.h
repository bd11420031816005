#pragma once

#include "ladle/v1/label_service.grpc.pb.h"
#include "server/rpc/backend.h"

namespace ladle {

// The gRPC face of the datasets' label versions. Every call waits for storage, so each gets a
// thread.
class LabelService final : public v1::LabelStore::Service {
 public:
  explicit LabelService(const Backend& backend) : backend_(backend) {}

  grpc::Status ListLabelVersions(grpc::ServerContext*, const v1::ListLabelVersionsRequest* request,
                                 v1::ListLabelVersionsResponse* response) override;

  grpc::Status ReadLabels(grpc::ServerContext*, const v1::ReadLabelsRequest* request,
                          grpc::ServerWriter<v1::ReadLabelsResponse>* stream) override;

  using WriteStream = grpc::ServerReaderWriter<v1::WriteLabelsResponse, v1::WriteLabelsRequest>;
  grpc::Status WriteLabels(grpc::ServerContext*, WriteStream* stream) override;

  grpc::Status WriteCorrections(grpc::ServerContext*,
                                grpc::ServerReader<v1::WriteCorrectionsRequest>* stream,
                                v1::WriteCorrectionsResponse* response) override;

  grpc::Status DeleteLabelVersion(grpc::ServerContext*,
                                  const v1::DeleteLabelVersionRequest* request,
                                  v1::DeleteLabelVersionResponse*) override;

 private:
  const Backend& backend_;
};

}  // namespace ladle
