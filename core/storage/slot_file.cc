#include "core/storage/slot_file.h"

#include <xxhash.h>

#include <cstring>

#include "absl/log/log.h"

namespace ladle {
namespace {

uint64_t Checksum(const SlotFile::Slot& slot, std::string_view content) {
  return XXH3_64bits_withSeed(content.data(), content.size(), slot.version);
}

}  // namespace

std::string_view SlotFile::Load(const Slot& slot, std::string& buffer) const {
  if (slot.max_content_bytes() == 0) return {};
  buffer.resize(slot.bytes);
  const size_t count = file_->ReadAt(slot.offset, absl::MakeSpan(buffer)).value_or(0);
  if (count < kHeaderBytes) return {};
  uint64_t checksum = 0;
  uint32_t size = 0;
  std::memcpy(&checksum, buffer.data(), sizeof checksum);
  std::memcpy(&size, &buffer[sizeof checksum], sizeof size);
  const std::string_view content =
      std::string_view(buffer.data(), count).substr(kHeaderBytes, size);
  return checksum == Checksum(slot, content) ? content : std::string_view();
}

void SlotFile::Store(const Slot& slot, std::string_view content) const {
  if (content.size() > slot.max_content_bytes()) return;
  const uint64_t checksum = Checksum(slot, content);
  const uint32_t size = content.size();
  std::string entry(kHeaderBytes, '\0');
  std::memcpy(entry.data(), &checksum, sizeof checksum);
  std::memcpy(&entry[sizeof checksum], &size, sizeof size);
  entry += content;
  // The file may have been written when there was more to describe.
  file_->ShrinkTo(max_bytes_);
  if (const absl::Status status = file_->WriteAt(slot.offset, entry); !status.ok()) {
    LOG_EVERY_N_SEC(WARNING, 600) << "cannot write to the cache file " << file_->path() << ": "
                                  << status.message() << "; later passes will be slower for it";
  }
}

void SlotFile::Prefetch(const Slot& slot) const {
  if (slot.max_content_bytes() > 0) file_->Prefetch(slot.offset, slot.bytes);
}

}  // namespace ladle
