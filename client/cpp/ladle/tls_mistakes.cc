#include "ladle/tls_mistakes.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "ladle/dialer.h"

namespace ladle::client {
namespace {

bool Has(std::string_view details, std::initializer_list<std::string_view> signs) {
  // BoringSSL writes WRONG_VERSION_NUMBER where OpenSSL writes words.
  const std::string words = absl::StrReplaceAll(details, {{"_", " "}});
  return std::ranges::any_of(
      signs, [&](std::string_view sign) { return absl::StrContainsIgnoreCase(words, sign); });
}

bool IsUntrusted(std::string_view details) { return Has(details, {"certificate verify failed"}); }

bool IsWrongName(std::string_view details) {
  return Has(details, {"hostname verification", "not in peer certificate"});
}

}  // namespace

std::string_view NamedTlsMistake(std::string_view details) {
  // With files that it cannot use, gRPC drops each address before dialling it.
  if (Has(details, {"failed to create secur", "empty address list", "empty update"})) {
    return "the CA, certificate or key is damaged, or the key is not the certificate's";
  }
  if (!Has(details, {"failed to connect"})) return "";
  if (IsUntrusted(details)) {
    return "the server's certificate has expired or is not signed by the CA; "
           "check ca_file or LADLE_CA_FILE";
  }
  if (IsWrongName(details)) {
    return "the server's certificate is for another name; "
           "set server_name or LADLE_SERVER_NAME to one that it has";
  }
  if (Has(details, {"wrong version number"})) {
    return "the server does not use TLS; tls = false or LADLE_TLS=0 connects in plaintext";
  }
  return "";
}

bool HungUp(std::string_view details) {
  return Has(details, {"failed to connect"}) &&
         Has(details,
             {"socket closed", "reset by peer", "broken pipe", "end of tcp", "secure read"});
}

bool SpeaksTls(const Replica& replica) {
  const absl::Status status = Call::Ping(Dialer::OpenProbe(replica), 2)->status();
  return IsUntrusted(status.message()) || IsWrongName(status.message());
}

std::string_view HangUpRemedy(bool tls, bool certificate) {
  if (!tls) return "the server uses TLS; set ca_file or LADLE_CA_FILE";
  if (certificate) {
    return "the server hangs up on this client's certificate; check its CA and its dates";
  }
  return "the server wants a client certificate; "
         "set cert_file and key_file, or LADLE_CERT_FILE and LADLE_KEY_FILE";
}

}  // namespace ladle::client
