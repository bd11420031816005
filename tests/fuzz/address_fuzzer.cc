#include <cstdint>
#include <cstdlib>
#include <string>

#include "ladle/addresses.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using ladle::client::Address;
  const std::string text(reinterpret_cast<const char*>(data), size);
  absl::StatusOr<Address> address = Address::Parse(text, nullptr);
  if (!address.ok() || address->pending()) return 0;
  // What needs no look-up is one replica, and only a local one may get a token in plaintext.
  const ladle::client::ReplicaList replicas = address->Replicas(0);
  if (replicas.size() != 1) std::abort();
  const std::string& target = replicas[0]->target;
  if (replicas[0]->loopback && !target.starts_with("unix") && !target.starts_with("ipv4:127.") &&
      !target.starts_with("ipv6:")) {
    std::abort();
  }
  return 0;
}
