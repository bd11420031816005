#include "ladle/borrower.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"

namespace ladle::client {
namespace {

constexpr size_t kRandomBytes = 16;

// One file, mapped twice: as it is shared, and as a private view that waits for a fork.
class Mapping {
 public:
  Mapping(int descriptor, size_t size)
      : size_(size),
        shared_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)),
        private_(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0)) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    for (void* view : {shared_, private_}) {
      if (view != MAP_FAILED) munmap(view, size_);
    }
  }

  bool ok() const { return shared_ != MAP_FAILED && private_ != MAP_FAILED; }
  std::byte* data() const { return static_cast<std::byte*>(shared_); }
  size_t size() const { return size_; }

  void MakePrivate() {
    if (mremap(private_, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, shared_) != MAP_FAILED) {
      private_ = MAP_FAILED;
    }
  }

 private:
  const size_t size_;
  void* const shared_;
  void* private_;
};

// The mappings of the whole process that are lent and have seen no fork. Its mutex also guards
// every borrower's slots, since it is the only one that is sure to be free in a child.
struct Lent {
  std::mutex mu;
  std::set<Mapping*> mappings;
};

Lent& TheLent() {
  static Lent* const lent = [] {
    const auto before = [] {
      TheLent().mu.lock();
      for (Mapping* mapping : std::exchange(TheLent().mappings, {})) mapping->MakePrivate();
    };
    const auto after = [] { TheLent().mu.unlock(); };
    pthread_atfork(before, after, after);
    return new Lent;
  }();
  return *lent;
}

// Empty if the system has none to give.
std::string RandomBytes() {
  std::string bytes(kRandomBytes, 0);
  return getentropy(bytes.data(), bytes.size()) == 0 ? bytes : "";
}

}  // namespace

struct Borrower::Slots {
  std::map<int, std::shared_ptr<Mapping>> idle;
  std::vector<int> returned;
  int held = 0;
};

Borrower::Borrower(int listener, int most_held)
    : listener_(listener), most_held_(most_held), slots_(std::make_shared<Slots>()) {
  offer_.set_socket(absl::BytesToHexString(RandomBytes()));
  offer_.set_secret(RandomBytes());
  offer_.set_user(geteuid());
}

std::unique_ptr<Borrower> Borrower::Listen(int most_held) {
  const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (listener < 0) return nullptr;
  std::unique_ptr<Borrower> borrower(new Borrower(listener, most_held));
  const std::string name = "ladle-batches-" + borrower->offer_.socket();
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  name.copy(address.sun_path + 1, name.size());
  const socklen_t length = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  const bool listens = bind(listener, reinterpret_cast<const sockaddr*>(&address), length) == 0 &&
                       listen(listener, SOMAXCONN) == 0;
  return listens ? std::move(borrower) : nullptr;
}

Borrower::~Borrower() {
  close(listener_);
  if (server_ >= 0) close(server_);
}

bool Borrower::Accept() {
  while (server_ < 0) {
    const int caller = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (caller < 0) return false;
    std::string secret(kRandomBytes, 0);
    if (recv(caller, secret.data(), secret.size(), 0) == std::ssize(secret) &&
        secret == offer_.secret()) {
      server_ = caller;
    } else {
      close(caller);
    }
  }
  return true;
}

int Borrower::ReceiveDescriptor() {
  int descriptor = -1;
  char byte = 0;
  iovec content = {&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {};
  msghdr message = {};
  message.msg_iov = &content;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  if (!Accept() || recvmsg(server_, &message, MSG_CMSG_CLOEXEC) != 1) return -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  }
  return descriptor;
}

absl::StatusOr<Borrower::Lease> Borrower::Borrow(const v1::Loan& loan) {
  std::shared_ptr<Mapping> mapping;
  if (const int descriptor = loan.is_new() ? ReceiveDescriptor() : -1; descriptor >= 0) {
    if (struct stat file = {}; fstat(descriptor, &file) == 0) {
      mapping = std::make_shared<Mapping>(descriptor, file.st_size);
    }
    close(descriptor);
  }
  bool may_keep = false;
  {
    const std::lock_guard lock(TheLent().mu);
    const auto idle = slots_->idle.extract(loan.slot());
    if (idle && !loan.is_new()) mapping = idle.mapped();
    if (mapping == nullptr || !mapping->ok()) {
      return absl::UnavailableError("cannot map the server's memory");
    }
    TheLent().mappings.insert(mapping.get());
    may_keep = ++slots_->held <= most_held_;
  }
  const auto end_loan = [weak = std::weak_ptr(slots_), slot = loan.slot(), mapping](std::byte*) {
    const std::shared_ptr<Slots> slots = weak.lock();
    const std::lock_guard lock(TheLent().mu);
    const bool is_shared = TheLent().mappings.erase(mapping.get()) > 0;
    if (slots == nullptr) return;
    --slots->held;
    if (!is_shared) return;
    slots->idle[slot] = mapping;
    slots->returned.push_back(slot);
  };
  return Lease{{mapping->data(), end_loan}, mapping->size(), may_keep};
}

void Borrower::TakeReturned(v1::StreamBatchesRequest& request) {
  const std::lock_guard lock(TheLent().mu);
  for (const int slot : std::exchange(slots_->returned, {})) request.add_returned_slots(slot);
}

}  // namespace ladle::client
