#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/ops/custom_op.h"
#include "core/storage/options.h"
#include "server/security_options.h"

namespace ladle {

struct ServerOptions {
  std::string config_path;
  // HOST:PORT or unix:PATH. Port 0 takes any free one.
  std::string listen = "127.0.0.1:50051";
  // Empty for no metrics.
  std::string metrics_listen = "127.0.0.1:9090";
  // A plaintext port with nothing but health; empty for none.
  std::string probe_listen = {};
  // 0 for one thread a CPU that the container may use.
  int threads = 0;
  StorageSettings storage = {};
  // For the whole process. 0 for three quarters of the container's limit or the machine's memory.
  size_t memory_budget = 0;
  // For each stream; see StreamOptions.
  size_t prefetch_bytes = 128 << 20;
  // For all datasets with `cache_decoded` together.
  size_t decoded_cache_bytes = 1 << 30;
  // Of batches and of labels together.
  int max_streams = 1024;
  SecurityOptions security = {};
  // Takes a config only if all its datasets and pipelines work, not just some.
  bool strict = false;
  // Allows listening beyond loopback without both TLS and a way to tell who calls.
  bool insecure = false;
  CustomOps custom_ops = {};
};

// A running server, which reloads its config, tokens and certificates when their files change.
// Destroying it ends all calls, which clients see as UNAVAILABLE.
class Server {
 public:
  // Returns once the datasets are indexed. The ports are bound before that, and until then it is
  // live but not ready. Fails if the config is invalid or none of its pipelines can be served.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options);
  ~Server();

  // With the ports that were really bound; empty for those that are off.
  const std::string& address() const;
  const std::string& metrics_address() const;
  const std::string& probe_address() const;

  // Has all files read again, in the background.
  void Reload();
  // Takes no more calls, ends each stream after the batch that it is sending, and waits for the
  // other calls. Returns when they are over or the time is up.
  void Drain(absl::Duration limit);

 private:
  struct Parts;

  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace ladle
