#include "server/batch_messages.h"

#include <utility>

#include "absl/strings/cord.h"

namespace ladle {

v1::StreamBatchesResponse BatchMessages::Next() {
  v1::StreamBatchesResponse message;
  if (!std::exchange(header_sent_, true)) {
    *message.mutable_header() = batch_->header;
    return message;
  }
  const std::string_view payload = batch_->payloads[payload_];
  const std::string_view chunk = payload.substr(offset_, kChunkBytes);
  message.set_chunk(absl::MakeCordFromExternal(chunk, [keep_alive = batch_] {}));
  offset_ += chunk.size();
  if (offset_ == payload.size()) {
    ++payload_;
    offset_ = 0;
  }
  return message;
}

}  // namespace ladle
