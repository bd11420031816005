#include "server/rpc/lender.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <string>

#include "absl/strings/ascii.h"
#include "core/base/status.h"
#include "server/security/connection_owners.h"

namespace ladle {
namespace {

// With this prefix, a request cannot make the server connect to another program's socket.
constexpr std::string_view kSocketPrefix = "ladle-batches-";
constexpr size_t kSocketDigits = 32;
constexpr size_t kSecretBytes = 16;
// Well above what our clients hold. It keeps one stream from taking all the descriptors.
constexpr size_t kMaxSlots = 256;

bool ConnectTo(int socket, const std::string& name) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  // The zero byte before it puts the name into the abstract namespace, which needs no folder.
  name.copy(address.sun_path + 1, name.size());
  const socklen_t length = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  return connect(socket, reinterpret_cast<const sockaddr*>(&address), length) == 0;
}

}  // namespace

void KeptBatches::Add(KeptBatch batch) {
  const absl::MutexLock lock(mu_);
  batches_.push_back(std::move(batch));
}

void KeptBatches::Sweep() {
  const absl::MutexLock lock(mu_);
  std::erase_if(batches_, [](const KeptBatch& batch) { return !batch.file->IsHeld(); });
}

std::unique_ptr<Lender> Lender::Connect(const v1::SharedMemoryOffer& offer) {
  if (offer.socket().size() != kSocketDigits || offer.secret().size() != kSecretBytes ||
      !std::ranges::all_of(offer.socket(), absl::ascii_isxdigit)) {
    return nullptr;
  }
  const int number = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (number < 0) return nullptr;
  std::unique_ptr<Lender> lender(new Lender(number));
  // Nothing is ever read, so nothing may pile up here.
  const bool connected =
      ConnectTo(number, absl::StrCat(kSocketPrefix, offer.socket())) &&
      PeerIs(number, offer.user()) && shutdown(number, SHUT_RD) == 0 &&
      send(number, offer.secret().data(), kSecretBytes, MSG_NOSIGNAL) == ssize_t{kSecretBytes};
  return connected ? std::move(lender) : nullptr;
}

Lender::~Lender() { close(socket_); }

bool Lender::Place(const std::shared_ptr<SharedFile>& file, v1::Loan& loan) {
  const auto slot_of = [&](const std::shared_ptr<SharedFile>& wanted) -> size_t {
    return std::ranges::find(slots_, wanted, [](const Slot& slot) { return slot.file.lock(); }) -
           slots_.begin();
  };
  size_t slot = slot_of(file);
  if (slot == slots_.size()) {
    slot = slot_of(nullptr);
    if (slot == kMaxSlots || !file->SendTo(socket_)) return false;
    if (slot == slots_.size()) slots_.emplace_back();
    slots_[slot].file = file;
    loan.set_is_new(true);
  }
  loan.set_slot(slot);
  return true;
}

std::optional<v1::Loan> Lender::Lend(Stream& stream, const std::shared_ptr<const Batch>& batch) {
  v1::Loan loan;
  if (!stream.Lend(*batch, [&](const auto& file) { return Place(file, loan); })) return {};
  slots_[loan.slot()].batch = batch;
  for (const std::string_view payload : batch->payloads) {
    const auto* start = reinterpret_cast<const uint8_t*>(payload.data());
    if (!payload.empty()) loan.add_offsets(start - batch->memory.data());
  }
  return loan;
}

absl::Status Lender::TakeBack(int slot) {
  if (slot < 0 || slot >= std::ssize(slots_) || slots_[slot].batch == nullptr) {
    return Invalid("returned_slots: slot ", slot, " is not on loan");
  }
  slots_[slot].batch = nullptr;
  return absl::OkStatus();
}

void Lender::Sweep(Stream& stream) {
  for (Slot& slot : slots_) {
    if (slot.batch == nullptr || slot.file.lock()->IsHeld()) continue;
    stream.LeaveToClient(*slot.batch);
    slot = {};
  }
}

void Lender::LeaveAll(Stream& stream, KeptBatches& kept) {
  for (const Slot& slot : std::exchange(slots_, {})) {
    if (slot.batch != nullptr) kept.Add(stream.LeaveToClient(*slot.batch));
  }
}

}  // namespace ladle
