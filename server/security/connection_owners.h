#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace ladle {

// Whether that user holds the other end of a Unix socket.
bool PeerIs(int socket, uid_t user);

// Asks the kernel which user holds the other end of a TCP connection to a port on loopback, as
// `ss -e` does. Thread-safe.
class ConnectionOwners {
 public:
  // `address` is the HOST:PORT that the server has bound.
  explicit ConnectionOwners(std::string address);
  ConnectionOwners(const ConnectionOwners&) = delete;
  ConnectionOwners& operator=(const ConnectionOwners&) = delete;
  ~ConnectionOwners();

  // `peer` is as gRPC gives it, such as ipv4:127.0.0.1:40000. Fails if the other end has been
  // closed, or is not a socket of this machine's.
  absl::StatusOr<uid_t> Find(std::string_view peer) const;

 private:
  const std::string address_;
  // Held from a question to its answer.
  mutable absl::Mutex mu_;
  // Kept open, so that callers are still known when descriptors have run out.
  const absl::StatusOr<int> netlink_;
};

}  // namespace ladle
