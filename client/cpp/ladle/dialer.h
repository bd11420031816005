#pragma once

#include <grpcpp/security/credentials.h>

#include <string>

#include "absl/status/statusor.h"
#include "ladle/addresses.h"
#include "ladle/call.h"
#include "ladle/credentials.h"

namespace ladle::client {

// Opens channels with credentials. A file that stops being readable keeps its last content. Not
// thread-safe.
class Dialer {
 public:
  static absl::StatusOr<Dialer> Create(Credentials credentials);

  bool UsesTls(const Replica& replica) const;
  bool has_token() const { return !settings_.token_file->empty(); }
  bool has_certificate() const { return !settings_.cert_file->empty(); }

  // Without `fixed_buffer`, gRPC grows its buffer until it holds whole batches that are yet to be
  // read.
  Connection Open(const Replica& replica, bool fixed_buffer = false);

  // A connection whose handshake fails, by design, once the server has shown a certificate.
  static Connection OpenProbe(const Replica& replica);

 private:
  explicit Dialer(Credentials settings) : settings_(std::move(settings)) {}

  absl::Status ReadCertificates();
  absl::Status ReadToken();

  // With every field but `tls` set.
  Credentials settings_;
  grpc::SslCredentialsOptions certificates_;
  std::string token_;
};

}  // namespace ladle::client
