#include "server/rpc/open_streams.h"

#include "core/base/status.h"

namespace ladle {

OpenStreams::Listing::Listing(OpenStreams& list, const std::string& peer,
                              const v1::StreamBatchesRequest& request,
                              std::shared_ptr<const Pipeline> pipeline)
    : list_(list), pipeline_(std::move(pipeline)) {
  stream_.set_peer(AsUtf8(peer));
  *stream_.mutable_request() = request;
  // Every reader may see the list, and the offer holds a secret.
  stream_.mutable_request()->clear_shared_memory();
  *stream_.mutable_request()->mutable_plan() = pipeline_->plan();
  const absl::MutexLock lock(list_.mu_);
  stream_.set_id(++list_.last_id_);
  list_.streams_[stream_.id()] = this;
}

OpenStreams::Listing::~Listing() {
  const absl::MutexLock lock(list_.mu_);
  list_.streams_.erase(stream_.id());
}

void OpenStreams::Listing::NoteAsked(int64_t until_step) {
  const absl::MutexLock lock(list_.mu_);
  stream_.set_asked_until_step(until_step);
}

void OpenStreams::Listing::NoteSent(int64_t step) {
  const absl::MutexLock lock(list_.mu_);
  stream_.set_batches_sent(stream_.batches_sent() + 1);
  stream_.set_last_sent_step(step);
}

v1::ListStreamsResponse OpenStreams::List() const {
  v1::ListStreamsResponse response;
  const absl::MutexLock lock(mu_);
  for (const auto& [id, listing] : streams_) *response.add_streams() = listing->stream_;
  return response;
}

absl::StatusOr<OpenStreams::Served> OpenStreams::Find(int64_t id) const {
  const absl::MutexLock lock(mu_);
  const auto found = streams_.find(id);
  if (found == streams_.end()) {
    return absl::NotFoundError(absl::StrCat("stream ", id, " is not open"));
  }
  const v1::StreamBatchesRequest& request = found->second->stream_.request();
  return Served{found->second->pipeline_, request.rank(), request.world_size()};
}

void OpenStreams::WaitUntilEmpty(absl::Time deadline) const {
  const auto empty = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) { return streams_.empty(); };
  const absl::MutexLock lock(mu_);
  mu_.AwaitWithDeadline(absl::Condition(&empty), deadline);
}

}  // namespace ladle
