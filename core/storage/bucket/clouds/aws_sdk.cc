#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/config/ConfigAndCredentialsCacheManager.h>
#include <aws/core/config/EndpointResolver.h>
#include <aws/core/http/curl/CurlHttpClient.h>
#include <aws/core/http/standard/StandardHttpRequest.h>
#include <aws/s3/S3EndpointProvider.h>

#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/storage/bucket/clouds/sdks.h"

namespace ladle {
namespace {

namespace http = Aws::Http;

// The SDK's own requests, such as for single sign-on, need the host's authorities and proxy too.
class HostClients final : public http::HttpClientFactory {
  std::shared_ptr<http::HttpClient> CreateHttpClient(
      const Aws::Client::ClientConfiguration& given) const override {
    Aws::Client::ClientConfiguration config = given;
    config.caFile = config.proxyCaFile = AuthoritiesFile();
    // Metadata servers speak plain HTTP, and no proxy could reach them.
    config.allowSystemProxy = config.scheme == http::Scheme::HTTPS;
    return std::make_shared<http::CurlHttpClient>(config);
  }

  std::shared_ptr<http::HttpRequest> CreateHttpRequest(
      const Aws::String& uri, http::HttpMethod method,
      const Aws::IOStreamFactory& streams) const override {
    return CreateHttpRequest(http::URI(uri), method, streams);
  }

  std::shared_ptr<http::HttpRequest> CreateHttpRequest(
      const http::URI& uri, http::HttpMethod method,
      const Aws::IOStreamFactory& streams) const override {
    auto request = std::make_shared<http::Standard::StandardHttpRequest>(uri, method);
    request->SetResponseStreamFactory(streams);
    return request;
  }
};

// The SDK is never shut down, since a look-up may be under way when the process ends. What it would
// tear down among the statics is kept alive for the same reason.
template <typename T>
std::shared_ptr<T> ForEver(T* object) {
  return {object, [](T*) {}};
}

void StartSdk() {
  static std::once_flag once;
  std::call_once(once, [] {
    namespace io = Aws::Crt::Io;
    Aws::SDKOptions options;
    options.httpOptions.httpClientFactory_create_fn = [] {
      static auto* const clients = new HostClients;
      return ForEver(clients);
    };
    // By default it starts a thread for every second core, and only credentials need any.
    options.ioOptions.clientBootstrap_create_fn = [] {
      io::EventLoopGroup loops(1);
      io::DefaultHostResolver resolver(loops, /*maxHosts=*/8, /*maxTTL=*/30);
      static auto* const bootstrap = new io::ClientBootstrap(loops, resolver);
      return ForEver(bootstrap);
    };
    options.ioOptions.tlsConnectionOptions_create_fn = [] {
      io::TlsContextOptions settings = io::TlsContextOptions::InitDefaultClient();
      if (const std::string file = AuthoritiesFile(); !file.empty()) {
        settings.OverrideDefaultTrustStore(nullptr, file.c_str());
      }
      static auto* const tls = new io::TlsConnectionOptions(
          io::TlsContext(settings, io::TlsMode::CLIENT).NewConnectionOptions());
      return ForEver(tls);
    };
    Aws::InitAPI(options);
  });
}

}  // namespace

absl::StatusOr<Credentials> LookUpAwsCredentials() {
  if (IsSwitchedOn("AWS_NO_SIGN_REQUEST")) return Credentials();
  StartSdk();
  Aws::Config::ReloadCachedConfigFile();
  Aws::Config::ReloadCachedCredentialsFile();
  const Aws::Auth::AWSCredentials found =
      Aws::Auth::DefaultAWSCredentialsProviderChain().GetAWSCredentials();
  if (found.IsEmpty()) return absl::NotFoundError("");
  return Credentials{found.GetAWSAccessKeyId(), found.GetAWSSecretKey(), found.GetSessionToken(),
                     absl::FromChrono(found.GetExpiration().UnderlyingTimestamp())};
}

std::string AwsSetting(const char* variable, const char* profile_key) {
  if (std::string value = Environment(variable); !value.empty()) return value;
  StartSdk();
  return Aws::Config::GetCachedConfigValue(Aws::Auth::GetConfigProfileName(), profile_key);
}

absl::StatusOr<S3Site> FindS3Site(const std::string& bucket, std::string region) {
  StartSdk();
  if (region.empty()) region = Environment("AWS_REGION");
  if (region.empty()) region = AwsSetting("AWS_DEFAULT_REGION", "region");
  if (region.empty()) region = "us-east-1";
  std::string endpoint =
      Aws::Config::EndpointResolver::EndpointSource("s3", Aws::Auth::GetConfigProfileName());
  const std::string style =
      absl::AsciiStrToLower(AwsSetting("AWS_S3_ADDRESSING_STYLE", "addressing_style"));
  if (!style.empty() && style != "auto" && style != "path" && style != "virtual") {
    return Invalid("S3's addressing style must be auto, path or virtual, not '", style, "'");
  }
  const auto is_true = [](const char* variable, const char* profile_key) {
    return absl::EqualsIgnoreCase(AwsSetting(variable, profile_key), "true");
  };
  Aws::Endpoint::EndpointParameters parameters = {
      {"Bucket", bucket},
      {"Region", region},
      // Few other services have a host name for each bucket.
      {"ForcePathStyle", style == "path" || (style != "virtual" && !endpoint.empty())},
      {"DisableS3ExpressSessionAuth", true}};
  if (endpoint.empty()) {
    parameters.emplace_back("UseFIPS", is_true("AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"));
    parameters.emplace_back("UseDualStack",
                            is_true("AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint"));
  } else {
    if (!absl::StrContains(endpoint, "://")) endpoint.insert(0, "https://");
    parameters.emplace_back("Endpoint", endpoint);
  }
  const auto found = Aws::S3::Endpoint::S3EndpointProvider().ResolveEndpoint(parameters);
  if (!found.IsSuccess())
    return Invalid("cannot find S3's endpoint: ", found.GetError().GetMessage());
  std::string service = "s3";
  std::string signing_region = region;
  if (const auto& attributes = found.GetResult().GetAttributes()) {
    const auto& scheme = attributes->authScheme;
    if (scheme.GetSigningName()) service = *scheme.GetSigningName();
    if (scheme.GetSigningRegion()) signing_region = *scheme.GetSigningRegion();
  }
  return S3Site{region, std::string(absl::StripSuffix(found.GetResult().GetURL(), "/")),
                absl::StrCat(signing_region, ":", service)};
}

}  // namespace ladle
