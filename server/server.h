#pragma once

#include <memory>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/options.h"

namespace ladle {

namespace v1 {
class Config;
}  // namespace v1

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
  // As LiveCatalog's Reload() and Replace().
  absl::Status ReloadConfig();
  absl::Status ReplaceConfig(const v1::Config& config, const std::set<std::string>& relisted);
  // Takes no more calls, ends each stream after the batch that it is sending, and waits for the
  // other calls. Returns when they are over or the time is up.
  void Drain(absl::Duration limit);

 private:
  struct Parts;

  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace ladle
