#include "server/rpc/batch_messages.h"

namespace ladle {

absl::Cord LentChunks::Lend(std::shared_ptr<const Batch> batch, std::string_view bytes) {
  std::erase_if(chunks_, [](const auto& chunk) { return chunk.expired(); });
  auto chunk = std::make_shared<const Chunk>(std::move(batch), bytes);
  chunks_.push_back(chunk);
  return absl::MakeCordFromExternal(bytes, [keep_alive = std::move(chunk)] {});
}

LentChunks::ByBatch LentChunks::StillHeld() const {
  ByBatch held;
  for (const auto& weak : chunks_) {
    if (const auto chunk = weak.lock()) held[chunk->first].push_back(chunk->second);
  }
  return held;
}

absl::Cord BatchMessages::TakePiece(LentChunks& lent, size_t most_bytes) {
  const std::string_view payload = batch_->payloads[at_.payload];
  const std::string_view piece = payload.substr(at_.offset, most_bytes);
  at_.offset += piece.size();
  if (at_.offset == payload.size()) {
    ++at_.payload;
    at_.offset = 0;
  }
  return lent.Lend(batch_, piece);
}

v1::StreamBatchesResponse BatchMessages::Next(LentChunks& lent, size_t packed_bytes) {
  v1::StreamBatchesResponse message;
  if (!std::exchange(at_.header_sent, true)) {
    *message.mutable_header() = batch_->header;
    if (loan_) {
      *message.mutable_loan() = *loan_;
      at_.payload = batch_->payloads.size();
    }
  } else if (packed_bytes == 0) {
    message.set_chunk(TakePiece(lent, kChunkBytes));
  }
  if (packed_bytes == 0) return message;
  absl::Cord chunk;
  while (!Done() && chunk.size() < packed_bytes) {
    chunk.Append(TakePiece(lent, packed_bytes - chunk.size()));
  }
  message.set_chunk(chunk);
  return message;
}

}  // namespace ladle
