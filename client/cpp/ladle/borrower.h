#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "ladle/v1/service.pb.h"

namespace ladle::client {

// Maps the batches that a server on this machine lends to one stream. One thread borrows, and any
// may do the rest.
//
// Each of the server's files is mapped once. It is lent while anything refers to its batch, and
// idle once its slot is due to be returned. A fork makes the lent ones private to each process, as
// any other memory is, and those are unmapped in the end rather than returned.
class Borrower {
 public:
  struct Lease {
    // The loan ends with the last copy, which may outlive the borrower and the server.
    std::shared_ptr<std::byte> data;
    size_t size = 0;
    // False if so many batches are held that this one should be copied and let go.
    bool may_keep = false;
  };

  // Null if there is no socket to be had. `most_held` is the number of leases that may be kept.
  static std::unique_ptr<Borrower> Listen(int most_held);
  Borrower(const Borrower&) = delete;
  Borrower& operator=(const Borrower&) = delete;
  ~Borrower();

  const v1::SharedMemoryOffer& offer() const { return offer_; }

  absl::StatusOr<Lease> Borrow(const v1::Loan& loan);
  // Moves the slots whose loans have ended into the request.
  void TakeReturned(v1::StreamBatchesRequest& request);

 private:
  struct Slots;

  Borrower(int listener, int most_held);

  // Finds the server among the callers. It has connected before its first loan.
  bool Accept();
  // Negative if none has come.
  int ReceiveDescriptor();

  const int listener_;
  const int most_held_;
  int server_ = -1;
  v1::SharedMemoryOffer offer_;
  const std::shared_ptr<Slots> slots_;
};

}  // namespace ladle::client
