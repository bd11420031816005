#pragma once

#include <string>

namespace ladle {

// Paths, each empty if unused. The files are read again whenever they change.
struct SecurityOptions {
  std::string tls_cert = {};
  std::string tls_key = {};
  // Every client must then show a certificate that one of these authorities has signed.
  std::string tls_client_ca = {};
  // Tokens that may read, and tokens that may also write and delete labels.
  std::string token_file = {};
  std::string write_token_file = {};

  bool identifies_callers() const {
    return !tls_client_ca.empty() || !token_file.empty() || !write_token_file.empty();
  }
};

}  // namespace ladle
