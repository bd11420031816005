#include "server/open_streams.h"

#include "core/base/status.h"

namespace ladle {

OpenStreams::Listing::Listing(OpenStreams& list, const std::string& peer,
                              const v1::StreamBatchesRequest& request, const v1::Plan& plan)
    : list_(list) {
  stream_.set_peer(AsUtf8(peer));
  *stream_.mutable_request() = request;
  *stream_.mutable_request()->mutable_plan() = plan;
  const absl::MutexLock lock(list_.mu_);
  stream_.set_id(++list_.last_id_);
  list_.streams_[stream_.id()] = &stream_;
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
  for (const auto& [id, stream] : streams_) *response.add_streams() = *stream;
  return response;
}

absl::StatusOr<v1::StreamBatchesRequest> OpenStreams::RequestOf(int64_t id) const {
  const absl::MutexLock lock(mu_);
  const auto found = streams_.find(id);
  if (found == streams_.end())
    return absl::NotFoundError(absl::StrCat("stream ", id, " is not open"));
  return found->second->request();
}

}  // namespace ladle
