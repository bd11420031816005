#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/scheduling/stream.h"
#include "ladle/v1/service.pb.h"

namespace ladle {

// Batches that clients have kept beyond their streams. They count toward the budget until the last
// process has unmapped them. Thread-safe.
class KeptBatches {
 public:
  void Add(KeptBatch batch);
  // Frees those that nobody holds any more.
  void Sweep();

 private:
  absl::Mutex mu_;
  std::vector<KeptBatch> batches_ ABSL_GUARDED_BY(mu_);
};

// Lends one stream's batches to a client on the same machine. Never blocks. Not thread-safe.
//
// The client listens on a Unix socket and the server connects, so the server has no door that other
// users could try. Only descriptors go that way, each once. A file serves one stream for its whole
// life, so a client never maps memory that another's batch has been or will be in.
//
// The client knows each file by a slot, which is in one of three states:
//   lent      Its batch is the client's, and is not written to.
//   returned  The stream is using the file again, and the client still has it mapped.
//   vacant    The file is gone. The next new one takes the slot.
class Lender {
 public:
  // Null unless the offer's socket can be reached from here, and belongs to the user that it names.
  static std::unique_ptr<Lender> Connect(const v1::SharedMemoryOffer& offer);
  Lender(const Lender&) = delete;
  Lender& operator=(const Lender&) = delete;
  ~Lender();

  // Empty if the batch, which `stream` has handed over, must travel in chunks.
  std::optional<v1::Loan> Lend(Stream& stream, const std::shared_ptr<const Batch>& batch);
  absl::Status TakeBack(int slot);

  // Frees the batches that the client has unmapped rather than returned, as it does after a fork.
  void Sweep(Stream& stream);
  // Call when the stream ends.
  void LeaveAll(Stream& stream, KeptBatches& kept);

 private:
  struct Slot {
    std::weak_ptr<SharedFile> file;
    // Null unless it is lent.
    std::shared_ptr<const Batch> batch;
  };

  explicit Lender(int socket) : socket_(socket) {}

  // Gives the file's slot, which for a new file means sending its descriptor.
  bool Place(const std::shared_ptr<SharedFile>& file, v1::Loan& loan);

  const int socket_;
  std::vector<Slot> slots_;
};

}  // namespace ladle
