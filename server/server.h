#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/ops/custom_op.h"
#include "core/storage/options.h"

namespace ladle {

struct ServerOptions {
  std::string config_path;
  // HOST:PORT or unix:PATH. Port 0 takes any free one.
  std::string listen = "127.0.0.1:50051";
  // Empty for no metrics.
  std::string metrics_listen = "127.0.0.1:9090";
  // 0 for one thread a CPU that the container may use.
  int threads = 0;
  StorageSettings storage = {};
  // For each stream; see StreamOptions.
  size_t prefetch_bytes = 128 << 20;
  // For all datasets with `cache_decoded` together.
  size_t decoded_cache_bytes = 1 << 30;
  // Allows listening beyond loopback, where anyone who can connect can read the data.
  bool insecure = false;
  CustomOps custom_ops = {};
};

// A running server. Destroying it ends all calls, which clients see as UNAVAILABLE.
class Server {
 public:
  // Returns once the datasets are indexed. The ports are bound before that, and until then health
  // is NOT_SERVING. Fails if the config is invalid or none of its pipelines can be served.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options);
  ~Server();

  // With the ports that were really bound.
  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }

 private:
  struct Parts;

  explicit Server(std::unique_ptr<Parts> parts);

  absl::Status Listen(const std::string& address);
  absl::Status ExposeMetrics(const std::string& address);

  std::unique_ptr<Parts> parts_;
  std::string address_;
  std::string metrics_address_;
};

}  // namespace ladle
