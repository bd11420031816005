#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/cord.h"
#include "core/batch/batch.h"
#include "ladle/v1/service.pb.h"

namespace ladle {

// Far below the 4 MiB that clients accept by default, and small enough to stay in their caches.
inline constexpr size_t kChunkBytes = 1 << 20;
// The most that a client may ask for. A stream that stalls keeps this much.
inline constexpr size_t kMaxPackedChunkBytes = 16 << 20;

// The chunks of one stream that the transport may still be holding. Not thread-safe.
class LentChunks {
 public:
  using ByBatch = std::map<std::shared_ptr<const Batch>, std::vector<std::string_view>>;

  // `bytes` lie in the batch's memory, which stays alive for as long as the result is referred to.
  absl::Cord Lend(std::shared_ptr<const Batch> batch, std::string_view bytes);
  ByBatch StillHeld() const;

 private:
  using Chunk = std::pair<std::shared_ptr<const Batch>, std::string_view>;
  std::vector<std::weak_ptr<const Chunk>> chunks_;
};

// Turns a batch into its header and chunks, without a copy, or into its header and a loan.
class BatchMessages {
 public:
  // How far a batch has been sent. It also holds for the same step made a second time.
  struct Position {
    bool header_sent;
    size_t payload;
    size_t offset;
  };

  explicit BatchMessages(std::shared_ptr<const Batch> batch, Position start = {},
                         std::optional<v1::Loan> loan = {})
      : batch_(std::move(batch)), at_(start), loan_(std::move(loan)) {}

  const Batch& batch() const { return *batch_; }
  bool is_loan() const { return loan_.has_value(); }
  Position position() const { return at_; }
  bool Done() const { return at_.header_sent && at_.payload == batch_->payloads.size(); }

  // Only while not Done(). `packed_bytes` is as in the request.
  v1::StreamBatchesResponse Next(LentChunks& lent, size_t packed_bytes = 0);

 private:
  // The next piece of one tensor.
  absl::Cord TakePiece(LentChunks& lent, size_t most_bytes);

  std::shared_ptr<const Batch> batch_;
  Position at_;
  std::optional<v1::Loan> loan_;
};

}  // namespace ladle
