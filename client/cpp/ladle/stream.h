#pragma once

#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "ladle/borrower.h"
#include "ladle/call.h"
#include "ladle/health_check.h"
#include "ladle/v1/service.pb.h"

namespace ladle::client {

// One call of StreamBatches. One thread reads and closes it, which block, while another asks for
// steps and watches it, which do not.
class Stream {
 public:
  // With a `borrower`, it asks for shared memory.
  Stream(Connection connection, v1::StreamBatchesRequest opening,
         std::unique_ptr<Borrower> borrower);

  // After an error, the stream must not be read again.
  absl::Status Read(v1::StreamBatchesResponse& message);
  // Whether the server sent that error as one that ends the run, whatever other replicas could do.
  bool failed_fatally() const { return failed_fatally_; }
  // A stream that has been read must be closed before it is destroyed.
  void Close();

  void Ask(const std::vector<int64_t>& steps);
  // Returns the loans that have ended. Ask() does so too.
  void ReturnLoans();
  Borrower* borrower() { return borrower_.get(); }
  HealthCheck& health() { return health_; }
  void Cancel() { context_.TryCancel(); }

 private:
  void WriteRequests();
  absl::Status Finish();

  const Connection connection_;
  const std::unique_ptr<Borrower> borrower_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::StreamBatchesRequest, v1::StreamBatchesResponse>>
      call_;
  // A write blocks while the server is frozen, so it has a thread of its own.
  std::thread writer_;
  std::optional<v1::StreamBatchesRequest> opening_;
  bool failed_fatally_ = false;

  std::mutex mu_;
  std::condition_variable changed_;
  std::deque<v1::StreamBatchesRequest> requests_;
  bool ended_ = false;

  HealthCheck health_{connection_};
};

}  // namespace ladle::client
