#include "core/storage/bucket/clouds/http.h"

#include <curl/curl.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/log/log.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/storage/bucket/object_store.h"

namespace ladle {
namespace {

// libcurl allocates this for each request, so it stays below the size for which malloc maps pages.
constexpr long kReceiveBytes = 120 << 10;
// The kernel takes megabytes of a body at once, and nothing seems to move while it sends them.
constexpr double kSlowestUploadBytesASecond = 100e3;
constexpr size_t kMaxErrorBytes = 64 << 10;
constexpr int64_t kSecondsBetweenWarnings = 10;

absl::Duration SteadyNow() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

// Parsing a system's authorities takes milliseconds and a megabyte, so all connections share them.
// Null if the file cannot be read.
X509_STORE* SharedAuthorities(const std::string& file) {
  static auto* const mu = new absl::Mutex;
  static auto* const stores = new std::map<std::string, X509_STORE*>;
  const absl::MutexLock lock(*mu);
  X509_STORE*& store = (*stores)[file];
  if (store != nullptr) return store;
  store = X509_STORE_new();
  if (store == nullptr || X509_STORE_load_file(store, file.c_str()) != 1) {
    X509_STORE_free(std::exchange(store, nullptr));
    return nullptr;
  }
  // As in libcurl, the file may hold an intermediate authority without its root.
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  return store;
}

CURLcode SetUpTls(CURL*, void* context, void* file) {
  // Otherwise each record of 16 KiB takes two system calls, and the kernel acknowledges each.
  SSL_CTX_set_read_ahead(static_cast<SSL_CTX*>(context), 1);
  SSL_CTX_set_default_read_buffer_len(static_cast<SSL_CTX*>(context), kReceiveBytes);
  X509_STORE* const store = SharedAuthorities(*static_cast<const std::string*>(file));
  if (store == nullptr) return CURLE_SSL_CACERT_BADFILE;
  // Unlike the context's own store, this one is neither changed nor replaced by libcurl.
  return SSL_CTX_set1_verify_cert_store(static_cast<SSL_CTX*>(context), store) == 1
             ? CURLE_OK
             : CURLE_OUT_OF_MEMORY;
}

struct Exchange {
  CURL* handle;
  const HttpRequest& request;
  HttpResponse response = {};

  void ReadStatus() {
    long status = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    response.status = static_cast<int>(status);
  }

  bool Keep(std::string_view bytes) {
    if (response.status == 0) ReadStatus();
    if (response.ok() && !request.into.empty()) {
      if (bytes.size() > request.into.size() - response.filled) return false;
      std::memcpy(request.into.data() + response.filled, bytes.data(), bytes.size());
      response.filled += bytes.size();
      return true;
    }
    curl_off_t announced = 0;
    curl_easy_getinfo(handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    const size_t size = std::max<curl_off_t>(announced, response.body.size() + bytes.size());
    if (size > (response.ok() ? request.max_bytes : kMaxErrorBytes)) return false;
    response.body.reserve(size);
    response.body.append(bytes);
    return true;
  }

  static size_t Receive(char* bytes, size_t, size_t count, void* self) noexcept {
    auto& exchange = *static_cast<Exchange*>(self);
    try {
      exchange.response.is_too_long = !exchange.Keep({bytes, count});
    } catch (const std::exception&) {
      // Memory has run out, and no exception may pass through libcurl.
      return CURL_WRITEFUNC_ERROR;
    }
    return exchange.response.is_too_long ? CURL_WRITEFUNC_ERROR : count;
  }
};

}  // namespace

// libcurl keeps a connection in the multi handle, and only with one of those can a wait be ended.
struct HttpClient::Connection {
  CURLM* multi = curl_multi_init();
  CURL* handle = curl_easy_init();
  std::array<char, CURL_ERROR_SIZE> error = {};

  ~Connection() {
    curl_easy_cleanup(handle);
    curl_multi_cleanup(multi);
  }
};

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(std::string name, std::string authorities, IsCancelled is_cancelled)
    : name_(std::move(name)), authorities_(std::move(authorities)), is_cancelled_(is_cancelled) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

HttpClient::~HttpClient() = default;

void HttpClient::Warn(std::string_view trouble) {
  const int64_t now = absl::ToInt64Seconds(SteadyNow());
  int64_t due = next_warning_seconds_;
  if (now >= due &&
      next_warning_seconds_.compare_exchange_strong(due, now + kSecondsBetweenWarnings)) {
    LOG(WARNING) << name_ << ": " << trouble;
  }
}

std::unique_ptr<HttpClient::Connection> HttpClient::Borrow() {
  const absl::MutexLock lock(mu_);
  if (idle_.empty()) return std::make_unique<Connection>();
  // The one used last is the least likely to have been closed.
  std::unique_ptr<Connection> connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

absl::Status HttpClient::Run(Connection& connection, absl::Duration max_silence) {
  curl_multi_add_handle(connection.multi, connection.handle);
  const absl::Cleanup remove = [&] {
    curl_multi_remove_handle(connection.multi, connection.handle);
  };
  curl_off_t moved = 0;
  absl::Duration moved_at = SteadyNow();
  absl::Duration checked_at = moved_at;
  while (true) {
    int running = 0;
    CURLMcode fault = curl_multi_perform(connection.multi, &running);
    if (fault == CURLM_OK && running == 0) break;
    if (const absl::Duration now = SteadyNow(); now - checked_at >= kCancelPeriod / 2) {
      checked_at = now;
      if (is_cancelled_()) return absl::CancelledError();
      curl_off_t received = 0;
      curl_off_t sent = 0;
      curl_easy_getinfo(connection.handle, CURLINFO_SIZE_DOWNLOAD_T, &received);
      curl_easy_getinfo(connection.handle, CURLINFO_SIZE_UPLOAD_T, &sent);
      if (std::exchange(moved, received + sent) != received + sent) moved_at = now;
      if (const absl::Duration silence = now - moved_at; silence > max_silence / 3) {
        const std::string trouble =
            absl::StrCat("no answer for ", absl::ToInt64Seconds(silence), " seconds");
        Warn(trouble);
        if (silence > max_silence) return absl::UnavailableError(trouble);
      }
    }
    if (fault == CURLM_OK) {
      fault = curl_multi_poll(connection.multi, nullptr, 0,
                              absl::ToInt64Milliseconds(kCancelPeriod), nullptr);
    }
    if (fault != CURLM_OK) return absl::UnavailableError(curl_multi_strerror(fault));
  }
  int others = 0;
  const CURLMsg* const done = curl_multi_info_read(connection.multi, &others);
  const CURLcode code = done == nullptr ? CURLE_FAILED_INIT : done->data.result;
  if (code == CURLE_OK) return absl::OkStatus();
  std::string_view cause = connection.error.data();
  // libcurl repeats a proxy's address that it cannot use, with any password.
  if (absl::StrContains(cause, '@')) {
    return absl::FailedPreconditionError(
        "the proxy's address cannot be used; check its scheme, and percent-encode its password");
  }
  if (cause.empty()) cause = curl_easy_strerror(code);
  switch (code) {
    case CURLE_SSL_CACERT_BADFILE:
      return absl::FailedPreconditionError(
          absl::StrCat("cannot read the certificate authorities in ", authorities_));
    case CURLE_PEER_FAILED_VERIFICATION:
      return absl::FailedPreconditionError(
          absl::StrCat(cause, "; SSL_CERT_FILE names the authorities to trust"));
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
      return absl::FailedPreconditionError(absl::StrCat(cause, "; check the endpoint"));
    default:
      return absl::UnavailableError(cause);
  }
}

absl::StatusOr<HttpResponse> HttpClient::Send(const HttpRequest& request) {
  if (is_cancelled_()) return absl::CancelledError();
  std::unique_ptr<Connection> connection = Borrow();
  CURL* const handle = connection->handle;
  if (handle == nullptr || connection->multi == nullptr) {
    return absl::UnavailableError("the server is out of descriptors or memory");
  }
  // This empty header saves the round trip in which libcurl would ask whether to send the body.
  curl_slist* headers = curl_slist_append(nullptr, "Expect:");
  const absl::Cleanup give_back = [&] {
    curl_easy_reset(handle);
    curl_slist_free_all(headers);
    const absl::MutexLock lock(mu_);
    if (idle_.size() < kMaxConnections) idle_.push_back(std::move(connection));
  };
  for (const std::string& header : request.headers) {
    if (headers == nullptr || curl_slist_append(headers, header.c_str()) == nullptr) {
      return absl::UnavailableError("the server is out of memory");
    }
  }

  Exchange exchange = {handle, request};
  const auto set = [handle](CURLoption option, auto value) {
    curl_easy_setopt(handle, option, value);
  };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_USERAGENT, "ladle");
  // With one request at a time on a connection, HTTP/2 would only add framing and copies.
  set(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, kReceiveBytes);
  set(CURLOPT_ERRORBUFFER, connection->error.data());
  set(CURLOPT_WRITEFUNCTION, &Exchange::Receive);
  set(CURLOPT_WRITEDATA, &exchange);
  if (request.method == "HEAD") {
    set(CURLOPT_NOBODY, 1L);
  } else if (request.method != "GET") {
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  }
  if (!authorities_.empty()) {
    for (const CURLoption own :
         {CURLOPT_CAINFO, CURLOPT_CAPATH, CURLOPT_PROXY_CAINFO, CURLOPT_PROXY_CAPATH}) {
      set(own, static_cast<const char*>(nullptr));
    }
    set(CURLOPT_SSL_CTX_FUNCTION, &SetUpTls);
    set(CURLOPT_SSL_CTX_DATA, &authorities_);
  }
  if (!request.signer.scope.empty()) {
    set(CURLOPT_AWS_SIGV4, absl::StrCat("aws:amz:", request.signer.scope).c_str());
    set(CURLOPT_USERNAME, request.signer.key.c_str());
    set(CURLOPT_PASSWORD, request.signer.secret.c_str());
  }

  const absl::Duration sending = absl::Seconds(request.body.size() / kSlowestUploadBytesASecond);
  absl::Status status = Run(*connection, request.max_silence + sending);
  if (!status.ok() && !exchange.response.is_too_long) return status;
  exchange.ReadStatus();
  if (exchange.response.filled == 0) {
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(handle, CURLH_HEADER, -1, header)) != nullptr;) {
      exchange.response.headers[absl::AsciiStrToLower(header->name)] = header->value;
    }
  }
  return std::move(exchange.response);
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): never changed.
  return value == nullptr ? "" : value;
}

bool IsSwitchedOn(const char* name) {
  const std::string value = Environment(name);
  bool is_on = false;
  return absl::SimpleAtob(value, &is_on) ? is_on : absl::EqualsIgnoreCase(value, "on");
}

std::string AuthoritiesFile() {
  if (std::string chosen = Environment("SSL_CERT_FILE"); !chosen.empty()) return chosen;
  // Debian's, Red Hat's and SUSE's.
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ssl/ca-bundle.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

std::string UrlEncoded(std::string_view text, std::string_view keep) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("-._~", c) || absl::StrContains(keep, c)) {
      encoded += c;
    } else {
      encoded += {'%', kDigits[static_cast<unsigned char>(c) >> 4], kDigits[c & 15]};
    }
  }
  return encoded;
}

std::string UrlDecoded(std::string text) {
  std::ranges::replace(text, '+', ' ');
  int size = 0;
  const std::unique_ptr<char, void (*)(void*)> decoded(
      curl_easy_unescape(nullptr, text.c_str(), static_cast<int>(text.size()), &size), curl_free);
  if (decoded == nullptr) throw std::bad_alloc();
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace ladle
