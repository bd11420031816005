#include "core/scheduling/batch_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace ladle {
namespace {

// As the layout aligns its fields.
constexpr size_t kAlignment = 64;

// Other fields point into the batch's image memory, or into something shared.
bool OwnsElements(const Field& field) { return field.data.use_count() == 1; }

void DiscardWholePages(uintptr_t begin, uintptr_t end, int advice) {
  const uintptr_t page = getpagesize();
  begin = (begin + page - 1) / page * page;
  end = end / page * page;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

// `kept` is sorted by address.
void Discard(const uint8_t* data, size_t bytes, const std::vector<std::string_view>& kept,
             int advice = MADV_DONTNEED) {
  auto from = reinterpret_cast<uintptr_t>(data);
  const uintptr_t end = from + bytes;
  for (const std::string_view part : kept) {
    const auto start = reinterpret_cast<uintptr_t>(part.data());
    DiscardWholePages(from, std::min(start, end), advice);
    from = std::max(from, start + part.size());
  }
  DiscardWholePages(from, end, advice);
}

}  // namespace

BatchBuffer::BatchBuffer(const BatchLayout& layout, MemoryBudget::Reservation reservation,
                         std::optional<size_t> shared_bytes)
    : reservation_(std::move(reservation)),
      file_(shared_bytes ? SharedFile::Create(*shared_bytes) : nullptr),
      image_bytes_(layout.bytes),
      mapped_bytes_(file_ != nullptr ? *shared_bytes : layout.bytes),
      used_bytes_(layout.bytes),
      batch_(mapped_bytes_, layout.rows) {
  if (file_ != nullptr) file_->MapOver(batch_.memory.data());
}

BatchBuffer::~BatchBuffer() { reservation_.NoteResident(0); }

bool BatchBuffer::Holds(std::string_view payload) const {
  const auto offset = reinterpret_cast<uintptr_t>(payload.data()) -
                      reinterpret_cast<uintptr_t>(batch_.memory.data());
  return payload.empty() || offset < mapped_bytes_;
}

void BatchBuffer::GatherPayloads() {
  size_t end = image_bytes_;
  for (std::string_view& payload : batch_.payloads) {
    const size_t start = (end + kAlignment - 1) / kAlignment * kAlignment;
    if (Holds(payload) || start + payload.size() > mapped_bytes_) continue;
    void* place = std::memcpy(batch_.memory.data() + start, payload.data(), payload.size());
    payload = {static_cast<const char*>(place), payload.size()};
    end = start + payload.size();
  }
  used_bytes_ = std::max(used_bytes_, end);
}

void BatchBuffer::NoteFilled(double share_of_samples) {
  if (!was_complete_) reservation_.NoteResident(image_bytes_ * share_of_samples);
}

void BatchBuffer::NoteComplete() {
  was_complete_ = true;
  reservation_.EndHeadroom();
  size_t bytes = used_bytes_;
  for (const auto& [name, field] : batch_.fields) bytes += OwnsElements(field) ? field.bytes() : 0;
  reservation_.NoteResident(bytes);
}

bool BatchBuffer::Lend(Give give) {
  const auto held = [this](std::string_view payload) { return Holds(payload); };
  if (file_ == nullptr || !std::ranges::all_of(batch_.payloads, held) || !reservation_.TryLend()) {
    return false;
  }
  file_->set_on_loan(true);
  if (!give(file_)) EndLoan();
  return on_loan();
}

void BatchBuffer::EndLoan() {
  file_->set_on_loan(false);
  reservation_.EndLoan();
}

KeptBatch BatchBuffer::LeaveToClient() {
  discarded_ = true;
  // The pages stay, but are about to leave this process's own count.
  reservation_.NoteResident(0);
  return {std::move(reservation_), std::move(file_)};
}

void BatchBuffer::DiscardAllBut(std::span<const std::string_view> kept) {
  discarded_ = true;
  std::vector<std::string_view> sorted(kept.begin(), kept.end());
  std::ranges::sort(sorted, {}, &std::string_view::data);
  reservation_.NoteResident(0);
  // Otherwise the kernel would in time fill the pages that stay up to huge ones again.
  madvise(batch_.memory.data(), mapped_bytes_, MADV_NOHUGEPAGE);
  Discard(batch_.memory.data(), mapped_bytes_, sorted, file_ ? MADV_REMOVE : MADV_DONTNEED);
  for (const auto& [name, field] : batch_.fields) {
    if (OwnsElements(field)) Discard(field.data.get(), field.bytes(), sorted);
  }
  size_t bytes = 0;
  for (const std::string_view part : kept) bytes += part.size();
  reservation_.ShrinkToStalled(bytes);
}

}  // namespace ladle
