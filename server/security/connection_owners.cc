#include "server/security/connection_owners.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "core/base/status.h"

namespace ladle {
namespace {

struct Question {
  nlmsghdr header;
  inet_diag_req_v2 body;
};

// The kernel may add attributes, which recv() cuts off.
struct Answer {
  nlmsghdr header;
  inet_diag_msg body;
};

absl::Status KernelError(int code) { return absl::ErrnoToStatus(code, "sock_diag"); }

absl::StatusOr<int> OpenNetlink() {
  // The answer is there when send() returns, so there is never anything to wait for.
  const int number =
      socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
  if (number < 0) return KernelError(errno);
  return number;
}

// Takes HOST:PORT, where gRPC writes the brackets of an IPv6 address as %5B and %5D.
bool ReadEndpoint(std::string_view text, int family, void* address, uint16_t& port) {
  const size_t colon = text.rfind(':');
  const std::string host = absl::StrReplaceAll(
      text.substr(0, colon), {{"%5B", ""},
                              {"%5D", ""},
                              {"[", ""},
                              {"]", ""},
                              {"localhost", family == AF_INET ? "127.0.0.1" : "::1"}});
  uint32_t number = 0;
  if (!absl::SimpleAtoi(text.substr(colon + 1), &number)) return false;
  port = htons(number);
  return inet_pton(family, host.c_str(), address) == 1;
}

// Within a user namespace, all the users outside it appear as one, the overflow user.
bool StandsForManyUsers(uid_t user) {
  static const int64_t shared = [] {
    int64_t inside = 0;
    int64_t outside = 0;
    int64_t mapped = 0;
    std::ifstream("/proc/self/uid_map") >> inside >> outside >> mapped;
    int64_t overflow = 65534;
    std::ifstream("/proc/sys/kernel/overflowuid") >> overflow;
    return mapped == UINT32_MAX ? -1 : overflow;
  }();
  return user == shared;
}

}  // namespace

bool PeerIs(int socket, uid_t user) {
  ucred peer = {};
  socklen_t length = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == user;
}

ConnectionOwners::ConnectionOwners(std::string address)
    : address_(std::move(address)), netlink_(OpenNetlink()) {}

ConnectionOwners::~ConnectionOwners() {
  if (netlink_.ok()) close(*netlink_);
}

absl::StatusOr<uid_t> ConnectionOwners::Find(std::string_view peer) const {
  LADLE_RETURN_IF_ERROR(netlink_.status());
  Question question = {};
  question.header.nlmsg_len = sizeof question;
  question.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  question.header.nlmsg_flags = NLM_F_REQUEST;
  question.body.sdiag_protocol = IPPROTO_TCP;
  // gRPC gives an IPv4 address that is mapped into IPv6 as IPv4, and the kernel finds it so too.
  const int family = question.body.sdiag_family = peer.starts_with("ipv6:") ? AF_INET6 : AF_INET;
  // The socket in question is the client's, so its source is the peer.
  inet_diag_sockid& id = question.body.id;
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (!ReadEndpoint(peer.substr(peer.find(':') + 1), family, id.idiag_src, id.idiag_sport) ||
      !ReadEndpoint(address_, family, id.idiag_dst, id.idiag_dport)) {
    return Invalid("it comes from ", Quoted(peer));
  }

  Answer answer = {};
  {
    const absl::MutexLock lock(mu_);
    if (send(*netlink_, &question, sizeof question, 0) < 0 ||
        recv(*netlink_, &answer, sizeof answer, 0) < 0) {
      return KernelError(errno);
    }
  }
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    int negated_code = 0;
    std::memcpy(&negated_code, &answer.body, sizeof negated_code);
    return KernelError(negated_code < 0 ? -negated_code : EPROTO);
  }
  // A socket that has been closed is reported as root's, and where there is no such connection the
  // kernel answers with whichever socket listens on the peer's port.
  if (answer.body.idiag_state != TCP_ESTABLISHED || answer.body.idiag_inode == 0) {
    return absl::NotFoundError("its other end is closed");
  }
  if (StandsForManyUsers(answer.body.idiag_uid)) {
    return absl::NotFoundError("its user may be one outside the server's container");
  }
  return answer.body.idiag_uid;
}

}  // namespace ladle
