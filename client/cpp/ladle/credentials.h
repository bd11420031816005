#pragma once

#include <optional>
#include <string>

namespace ladle::client {

// Each unset field comes from the environment, as `ca_file` does from LADLE_CA_FILE. The files are
// read again as they are needed, so they may be renewed under a running trainer.
struct Credentials {
  // PEM certificates that the server's must be signed by. By default, public ones.
  std::optional<std::string> ca_file = {};
  // This client's PEM certificate and its private key, for a server that asks for one.
  std::optional<std::string> cert_file = {};
  std::optional<std::string> key_file = {};
  // Bearer tokens, one a line. The first is sent.
  std::optional<std::string> token_file = {};
  // The name that the server's certificate must have. By default, the address's.
  std::optional<std::string> server_name = {};
  // By default on if a CA, certificate or server name is given, or if a token would leave this
  // machine. False sends everything, the token too, in plaintext.
  std::optional<bool> tls = {};
};

}  // namespace ladle::client
