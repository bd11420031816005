#include "server/server.h"

#include <arpa/inet.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <prometheus/exposer.h>

#include <chrono>
#include <opencv2/core/utility.hpp>
#include <opencv2/core/utils/logger.hpp>

#include "absl/base/call_once.h"
#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "core/base/status.h"
#include "core/batch/describe.h"
#include "core/kernels/instruction_set.h"
#include "grpc/health/v1/health.pb.h"
#include "server/label_service.h"
#include "server/service.h"

namespace ladle {
namespace {

constexpr int kMaxRequestBytes = 1 << 20;

bool IsUnixSocket(std::string_view address) { return address.starts_with("unix:"); }

std::string HostOf(const std::string& address) { return address.substr(0, address.rfind(':')); }

bool IsLoopback(const std::string& host) {
  in_addr ipv4 = {};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ipv4) == 1 && ntohl(ipv4.s_addr) >> 24 == 127);
}

absl::Status CheckHostAndPort(std::string_view flag, const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon != std::string::npos && colon > 0 &&
      absl::SimpleAtoi(address.substr(colon + 1), &port) && port <= UINT16_MAX) {
    return absl::OkStatus();
  }
  return Invalid(flag, " is ", Quoted(address), "; it must be HOST:PORT, such as 127.0.0.1:50051");
}

absl::Status CheckAddresses(const ServerOptions& options) {
  if (!options.metrics_listen.empty()) {
    LADLE_RETURN_IF_ERROR(CheckHostAndPort("--metrics-listen", options.metrics_listen));
  }
  if (IsUnixSocket(options.listen)) return absl::OkStatus();
  LADLE_RETURN_IF_ERROR(CheckHostAndPort("--listen", options.listen));
  if (options.insecure || IsLoopback(HostOf(options.listen))) return absl::OkStatus();
  return Invalid("anyone who can reach ", options.listen,
                 " could read the datasets; pass --insecure if the network is trusted");
}

void ConfigureLibraries() {
  // The workers already use every core, and damaged images are reported by us.
  cv::setNumThreads(0);
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
}

}  // namespace

// In the order of construction: each part may use those before it.
struct Server::Parts {
  Parts(std::unique_ptr<Catalog> loaded, int threads, size_t prefetch_bytes)
      : catalog(std::move(loaded)),
        pool(threads),
        metrics(std::make_shared<Metrics>(pool)),
        service({*catalog, pool, *metrics, open_streams, prefetch_bytes}),
        label_service(*catalog) {}

  std::unique_ptr<Catalog> catalog;
  WorkerPool pool;
  std::shared_ptr<Metrics> metrics;
  OpenStreams open_streams;
  Service service;
  LabelService label_service;
  std::unique_ptr<prometheus::Exposer> exposer;
  std::unique_ptr<grpc::Server> grpc;
};

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() {
  // Any step can be computed again, so there is nothing to wait for.
  if (parts_->grpc != nullptr) parts_->grpc->Shutdown(std::chrono::system_clock::now());
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  static absl::once_flag once;
  absl::call_once(once, ConfigureLibraries);
  LADLE_RETURN_IF_ERROR(CheckAddresses(options));
  const int threads = options.threads > 0 ? options.threads : WorkerPool::DefaultThreads();
  const StorageOptions storage = StorageOptions::ForWorkers(options.storage, threads);
  *storage.decoded_budget = std::min<size_t>(options.decoded_cache_bytes, INT64_MAX);
  LADLE_ASSIGN_OR_RETURN(auto catalog,
                         Catalog::Load(options.config_path, storage, options.custom_ops));

  std::unique_ptr<Server> server(
      new Server(std::make_unique<Parts>(std::move(catalog), threads, options.prefetch_bytes)));
  LADLE_RETURN_IF_ERROR(server->Listen(options.listen));
  LADLE_RETURN_IF_ERROR(server->ExposeMetrics(options.metrics_listen));
  LOG(INFO) << threads << " workers, using " << InstructionSets().front();
  server->parts_->catalog->OpenDatasets();
  LADLE_RETURN_IF_ERROR(At(options.config_path, CheckSomePipelineWorks(*server->parts_->catalog)));
  server->parts_->grpc->GetHealthCheckService()->SetServingStatus(true);
  return server;
}

absl::Status Server::Listen(const std::string& address) {
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&parts_->service);
  builder.RegisterService(&parts_->label_service);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // Otherwise a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Notice vanished trainers, and let paused ones keep pinging.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  parts_->grpc = builder.BuildAndStart();
  if (parts_->grpc == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", address, "; if it is in use, choose another --listen"));
  }
  grpc::HealthCheckServiceInterface& health = *parts_->grpc->GetHealthCheckService();
  health.SetServingStatus(v1::Ladle::service_full_name(), false);
  health.SetServingStatus(false);
  address_ = IsUnixSocket(address) ? address : absl::StrCat(HostOf(address), ":", port);
  return absl::OkStatus();
}

absl::Status Server::ExposeMetrics(const std::string& address) {
  if (address.empty()) return absl::OkStatus();
  try {
    parts_->exposer = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", address,
                                               "; if it is in use, choose another ",
                                               "--metrics-listen, or `off`"));
  }
  parts_->exposer->RegisterCollectable(parts_->metrics);
  metrics_address_ = absl::StrCat(HostOf(address), ":", parts_->exposer->GetListeningPorts().at(0));
  return absl::OkStatus();
}

}  // namespace ladle
