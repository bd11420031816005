#include "ladle/dialer.h"

#include <grpcpp/create_channel.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <system_error>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ladle/environment.h"
#include "ladle/invalid.h"

namespace ladle::client {
namespace {

constexpr size_t kMostFileBytes = 4 << 20;

absl::StatusOr<std::string> Read(std::string_view field, const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 4096> block = {}; file && text.size() <= kMostFileBytes;) {
    text.append(block.data(), file.read(block.data(), block.size()).gcount());
  }
  if (text.size() > kMostFileBytes) return Invalid(field, " ", path, " is larger than 4 MiB");
  if (!file.eof()) {
    return Invalid("cannot read ", field, " ", path, ": ", std::generic_category().message(errno));
  }
  return std::string(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

grpc::ChannelArguments CommonArguments() {
  grpc::ChannelArguments arguments;
  // These keep an idle connection open, and end one whose packets get no acknowledgement.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  // On a slow link, answers to HTTP/2's pings and settings queue behind megabytes of batches, and
  // gRPC does not count those as a sign of life. HealthCheck does, so it is left to judge.
  arguments.SetInt("grpc.http2.ping_timeout_ms", 600'000);
  arguments.SetInt("grpc.http2.settings_timeout", 600'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A proxy set for downloads would break, or throttle, traffic within the cluster.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A shared connection would bring along its reconnection delay.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return arguments;
}

}  // namespace

absl::StatusOr<Dialer> Dialer::Create(Credentials credentials) {
  for (const auto& [field, name] : {std::pair(&credentials.ca_file, "LADLE_CA_FILE"),
                                    {&credentials.cert_file, "LADLE_CERT_FILE"},
                                    {&credentials.key_file, "LADLE_KEY_FILE"},
                                    {&credentials.token_file, "LADLE_TOKEN_FILE"},
                                    {&credentials.server_name, "LADLE_SERVER_NAME"}}) {
    if (!field->has_value()) *field = FromEnvironment(name);
  }
  if (const std::string tls = FromEnvironment("LADLE_TLS"); !credentials.tls && !tls.empty()) {
    credentials.tls = tls == "1" || absl::EqualsIgnoreCase(tls, "true");
    if (!*credentials.tls && tls != "0" && !absl::EqualsIgnoreCase(tls, "false")) {
      return Invalid("LADLE_TLS is '", tls, "'; it must be 1, 0, true or false");
    }
  }
  if (credentials.cert_file->empty() != credentials.key_file->empty()) {
    return Invalid("cert_file and key_file must be given together");
  }
  Dialer dialer(std::move(credentials));
  absl::Status status = dialer.ReadToken();
  if (dialer.settings_.tls.value_or(true)) status.Update(dialer.ReadCertificates());
  if (!status.ok()) return status;
  return dialer;
}

bool Dialer::UsesTls(const Replica& replica) const {
  return settings_.tls.value_or(!settings_.ca_file->empty() || has_certificate() ||
                                !settings_.server_name->empty() ||
                                (!token_.empty() && !replica.loopback));
}

Connection Dialer::Open(const Replica& replica, bool fixed_buffer) {
  grpc::ChannelArguments arguments = CommonArguments();
  if (fixed_buffer) {
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 8 << 20);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
  }
  // The files may be in the middle of being rewritten.
  ReadToken().IgnoreError();
  std::shared_ptr<grpc::ChannelCredentials> credentials = grpc::InsecureChannelCredentials();
  if (UsesTls(replica)) {
    ReadCertificates().IgnoreError();
    credentials = grpc::SslCredentials(certificates_);
    const std::string& name =
        settings_.server_name->empty() ? replica.host : *settings_.server_name;
    if (!name.empty()) arguments.SetSslTargetNameOverride(name);
  }
  return {grpc::CreateCustomChannel(replica.target, credentials, arguments), token_};
}

Connection Dialer::OpenProbe(const Replica& replica) {
  grpc::ChannelArguments arguments = CommonArguments();
  arguments.SetSslTargetNameOverride("ladle.invalid");
  return {grpc::CreateCustomChannel(replica.target, grpc::SslCredentials({}), arguments)};
}

absl::Status Dialer::ReadCertificates() {
  grpc::SslCredentialsOptions read;
  for (const auto& [field, path, text] :
       {std::tuple("ca_file", *settings_.ca_file, &read.pem_root_certs),
        {"cert_file", *settings_.cert_file, &read.pem_cert_chain},
        {"key_file", *settings_.key_file, &read.pem_private_key}}) {
    if (path.empty()) continue;
    absl::StatusOr<std::string> content = Read(field, path);
    if (!content.ok()) return content.status();
    if (!absl::StrContains(*content, "-----BEGIN ")) {
      return Invalid(field, " ", path, " is not a PEM file in ASCII or UTF-8");
    }
    *text = *std::move(content);
  }
  certificates_ = std::move(read);
  return absl::OkStatus();
}

absl::Status Dialer::ReadToken() {
  const std::string& path = *settings_.token_file;
  if (path.empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> text = Read("token_file", path);
  if (!text.ok()) return text.status();
  std::string_view token;
  for (std::string_view line : absl::StrSplit(*text, absl::ByAnyChar("\r\n"))) {
    line = absl::StripAsciiWhitespace(line);
    if (token.empty() && !line.starts_with('#')) token = line;
  }
  if (token.empty()) return Invalid("token_file ", path, " holds no token");
  if (!std::ranges::all_of(token, absl::ascii_isgraph)) {
    return Invalid("the first token in ", path, " is not one word of ASCII; save it as UTF-8");
  }
  token_ = token;
  return absl::OkStatus();
}

}  // namespace ladle::client
