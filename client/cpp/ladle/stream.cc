#include "ladle/stream.h"

#include "ladle/v1/service.grpc.pb.h"

namespace ladle::client {

Stream::Stream(Connection connection, v1::StreamBatchesRequest opening,
               std::unique_ptr<Borrower> borrower)
    : connection_(std::move(connection)),
      borrower_(std::move(borrower)),
      opening_(std::move(opening)) {
  if (borrower_ != nullptr) {
    opening_->mutable_shared_memory()->MergeFrom(borrower_->offer());
  } else {
    opening_->clear_shared_memory();
  }
  connection_.Authorize(context_);
}

absl::Status Stream::Read(v1::StreamBatchesResponse& message) {
  if (call_ == nullptr) {
    call_ = v1::Ladle::Stub(connection_.channel).StreamBatches(&context_);
    writer_ = std::thread(&Stream::WriteRequests, this);
  }
  if (call_->Read(&message)) {
    health_.NoteMessage();
    return absl::OkStatus();
  }
  const absl::Status status = Finish();
  return status.ok() ? absl::InternalError("the server ended the stream early") : status;
}

void Stream::Close() {
  if (!writer_.joinable()) return;
  Cancel();
  for (v1::StreamBatchesResponse unwanted; Read(unwanted).ok();) {
  }
}

void Stream::Ask(const std::vector<int64_t>& steps) {
  const std::lock_guard lock(mu_);
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
    while (end < steps.size() && steps[end] - steps[begin] == end - begin) ++end;
    v1::StreamBatchesRequest& request = requests_.emplace_back();
    if (opening_) request = *std::exchange(opening_, std::nullopt);
    request.set_start_step(steps[begin]);
    request.set_num_steps(end - begin);
    if (borrower_ != nullptr) borrower_->TakeReturned(request);
  }
  changed_.notify_one();
}

void Stream::ReturnLoans() {
  v1::StreamBatchesRequest request;
  if (borrower_ != nullptr) borrower_->TakeReturned(request);
  if (request.returned_slots().empty()) return;
  const std::lock_guard lock(mu_);
  requests_.push_back(std::move(request));
  changed_.notify_one();
}

void Stream::WriteRequests() {
  std::unique_lock lock(mu_);
  while (true) {
    changed_.wait(lock, [&] { return ended_ || !requests_.empty(); });
    if (ended_) return;
    const v1::StreamBatchesRequest request = std::move(requests_.front());
    requests_.pop_front();
    lock.unlock();
    // If this fails, so does the next read, and that one tells why.
    if (!call_->Write(request)) return;
    lock.lock();
  }
}

absl::Status Stream::Finish() {
  {
    const std::lock_guard lock(mu_);
    ended_ = true;
  }
  changed_.notify_one();
  writer_.join();
  const grpc::Status status = call_->Finish();
  failed_fatally_ = HasTrailer(context_, "ladle-fatal");
  return Outcome(status, context_);
}

}  // namespace ladle::client
