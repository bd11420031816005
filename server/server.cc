#include "server/server.h"

#include <prometheus/exposer.h>

#include <chrono>
#include <opencv2/core/utility.hpp>
#include <opencv2/core/utils/logger.hpp>
#include <optional>
#include <thread>

#include "absl/log/log.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "core/base/status.h"
#include "core/batch/describe.h"
#include "core/kernels/instruction_set.h"
#include "core/scheduling/process_memory.h"
#include "core/scheduling/worker_scratch.h"
#include "core/storage/bucket/cancel.h"
#include "core/tools/import/load_catalog.h"
#include "server/addresses.h"
#include "server/file_watcher.h"
#include "server/ports.h"
#include "server/rpc/label_service.h"
#include "server/rpc/service.h"
#include "server/security/tls.h"

namespace ladle {
namespace {

constexpr int kOpenerThreads = 8 * TaskThreads::kThreadsPerTopic;
// For the last bytes and statuses to leave. Only clients that do not answer make it take this long.
constexpr std::chrono::milliseconds kGoodbye{250};

// Fills in what depends on the machine.
ServerOptions Resolved(ServerOptions options) {
  if (options.threads == 0) options.threads = WorkerPool::DefaultThreads();
  const size_t available = AvailableMemory();
  // The rest is for sockets, the page cache and the moment that it takes to notice growth.
  if (options.memory_budget == 0) options.memory_budget = available / 4 * 3;
  LOG_IF(WARNING, options.memory_budget > available)
      << "--memory-budget is more than the " << (available >> 20) << " MiB that there are";
  return options;
}

}  // namespace

// In the order of construction: each part may use those before it.
struct Server::Parts {
  Parts(const ServerOptions& resolved, Storage storage, std::shared_ptr<Catalog> first)
      : options(resolved),
        catalog(options.config_path, std::move(storage), options.custom_ops, std::move(first)) {}

  ~Parts() {
    // The budget's thread outlives the ports, and must leave them alone from here on.
    SetServing(false);
    // Any step can be computed again, so there is nothing to wait for.
    for (const Port* port : {&data_port, &probe_port}) {
      if (port->server != nullptr) port->server->Shutdown(std::chrono::system_clock::now());
    }
  }

  absl::Status LoadCredentials();
  absl::Status OpenPorts();
  absl::Status ExposeMetrics();
  absl::Status Index();
  absl::Status ReloadConfig();
  // The server is ready while it is serving, and the budget has room for a stream.
  void SetServing(bool now_serving);
  void UpdateReadiness();
  // A watcher that logs and counts what becomes of each reload.
  std::unique_ptr<FileWatcher> Watch(Reloadable what, std::string name, FileStamps known,
                                     std::function<absl::Status()> reload) const;

  const ServerOptions options;
  LiveCatalog catalog;
  std::shared_ptr<MemoryBudget> budget =
      std::make_shared<MemoryBudget>(options.memory_budget, HeldBytes);
  WorkerPool pool{options.threads};
  std::shared_ptr<Metrics> metrics = std::make_shared<Metrics>(pool, *budget, options.max_streams);
  Access access{options, *metrics};
  Tls tls{options.security, *metrics};
  Gate gate{access, *metrics, options.max_streams};
  OpenStreams open_streams;
  KeptBatches kept_batches;
  const Backend backend = {catalog,      pool,         openers,
                           budget,       gate,         *metrics,
                           open_streams, kept_batches, options.prefetch_bytes};
  // The exception: its tasks use the backend, so it stops before that goes.
  TaskThreads openers{kOpenerThreads};
  absl::Mutex readiness_mu;
  bool serving ABSL_GUARDED_BY(readiness_mu) = false;
  bool ready ABSL_GUARDED_BY(readiness_mu) = false;
  std::jthread budget_keeper{[this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); budget->WaitForWork()) {
      kept_batches.Sweep();
      budget->Tend();
      UpdateReadiness();
    }
  }};
  Service service{backend};
  LabelService label_service{backend};
  std::vector<std::unique_ptr<FileWatcher>> watchers;
  std::unique_ptr<prometheus::Exposer> exposer;
  std::string metrics_address;
  Port probe_port;
  Port data_port;
};

std::unique_ptr<FileWatcher> Server::Parts::Watch(Reloadable what, std::string name,
                                                  FileStamps known,
                                                  std::function<absl::Status()> reload) const {
  return std::make_unique<FileWatcher>(
      std::move(known), [this, what, name = std::move(name), reload = std::move(reload)] {
        const absl::Status status = Guarded(reload);
        LOG_IF(INFO, status.ok()) << "reloaded the " << name;
        LOG_IF(ERROR, !status.ok()) << "keeping the old " << name << ": " << status.message();
        metrics->CountReload(what, status.ok());
        return status.ok();
      });
}

absl::Status Server::Parts::LoadCredentials() {
  const SecurityOptions& files = options.security;
  if (FileStamps known = StampsOf({files.token_file, files.write_token_file}); !known.empty()) {
    LADLE_RETURN_IF_ERROR(access.LoadTokens(/*starting=*/true));
    watchers.push_back(Watch(Reloadable::kTokens, "tokens", std::move(known),
                             [this] { return access.LoadTokens(/*starting=*/false); }));
  }
  if (FileStamps known = StampsOf({files.tls_cert, files.tls_key, files.tls_client_ca});
      !known.empty()) {
    LADLE_RETURN_IF_ERROR(tls.Load());
    watchers.push_back(
        Watch(Reloadable::kTls, "certificates", std::move(known), [this] { return tls.Load(); }));
  }
  return absl::OkStatus();
}

absl::Status Server::Parts::OpenPorts() {
  const auto credentials =
      options.security.tls_cert.empty() ? grpc::InsecureServerCredentials() : tls.NewCredentials();
  LADLE_ASSIGN_OR_RETURN(data_port, OpenDataPort({options.listen,
                                                  credentials,
                                                  {&service, &label_service},
                                                  access,
                                                  options.max_streams,
                                                  options.memory_budget,
                                                  options.owner_only()}));
  access.NoteAddress(data_port.address);
  LOG(INFO) << "listening on " << data_port.address;
  if (!options.probe_listen.empty()) {
    LADLE_ASSIGN_OR_RETURN(probe_port, OpenProbePort(options.probe_listen));
    LOG(INFO) << "probes on " << probe_port.address;
  }
  return options.metrics_listen.empty() ? absl::OkStatus() : ExposeMetrics();
}

absl::Status Server::Parts::ExposeMetrics() {
  try {
    exposer = std::make_unique<prometheus::Exposer>(options.metrics_listen);
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", options.metrics_listen,
                                               "; if it is in use, choose another ",
                                               "--metrics-listen, or `off`"));
  }
  exposer->RegisterCollectable(metrics, options.metrics_path);
  metrics_address = WithPort(options.metrics_listen, exposer->GetListeningPorts().at(0));
  return absl::OkStatus();
}

absl::Status Server::Parts::Index() {
  catalog.current()->OpenDatasets();
  LADLE_RETURN_IF_ERROR(
      At(options.config_path, CheckWorthServing(*catalog.current(), options.strict)));
  budget->Settle();
  const MemoryBudget::Usage usage = budget->usage();
  if (usage.other < usage.limit) return absl::OkStatus();
  return Invalid("the server and its indexes take ", usage.other >> 20,
                 " MiB, but the memory budget is ", usage.limit >> 20,
                 " MiB; raise --memory-budget or the container's limit");
}

absl::Status Server::Parts::ReloadConfig() {
  LADLE_RETURN_IF_ERROR(catalog.Reload(options.strict));
  budget->Settle();
  return absl::OkStatus();
}

void Server::Parts::SetServing(bool now_serving) {
  {
    const absl::MutexLock lock(readiness_mu);
    serving = now_serving;
  }
  UpdateReadiness();
}

void Server::Parts::UpdateReadiness() {
  const absl::MutexLock lock(readiness_mu);
  if (ready == (serving && budget->CanAdmit())) return;
  ready = !ready;
  LOG_IF(ERROR, serving && !ready) << "not ready: the memory budget has no room for any stream";
  metrics->SetReady(ready);
  data_port.SetReady(ready);
  if (probe_port.server != nullptr) probe_port.SetReady(ready);
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& given) {
  // The workers already use every core, and damaged images are reported by us.
  cv::setNumThreads(0);
  cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  LADLE_RETURN_IF_ERROR(CheckExposure(given));
  const ServerOptions options = Resolved(given);
  LimitAllocatorSlack(options.memory_budget, options.threads);
  const Storage storage = Storage::ForWorkers(options.storage, options.threads);
  FileStamps config_as_read = StampsOf({options.config_path});
  LADLE_ASSIGN_OR_RETURN(auto catalog,
                         LoadCatalog(options.config_path, storage, options.custom_ops));

  auto parts = std::make_unique<Parts>(options, storage, std::move(catalog));
  parts->budget->FeedCache(storage.decoded_budget, options.decoded_cache_bytes);
  LADLE_RETURN_IF_ERROR(parts->LoadCredentials());
  LADLE_RETURN_IF_ERROR(parts->OpenPorts());
  LOG(INFO) << options.threads << " workers, using " << InstructionSets().front()
            << "; the memory budget is " << (options.memory_budget >> 20) << " MiB";
  LADLE_RETURN_IF_ERROR(parts->Index());
  parts->watchers.push_back(parts->Watch(Reloadable::kConfig, "config", std::move(config_as_read),
                                         [&live = *parts] { return live.ReloadConfig(); }));
  parts->SetServing(true);
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Server::~Server() = default;

const std::string& Server::address() const { return parts_->data_port.address; }
const std::string& Server::metrics_address() const { return parts_->metrics_address; }
const std::string& Server::probe_address() const { return parts_->probe_port.address; }

void Server::Reload() {
  for (const auto& watcher : parts_->watchers) watcher->Trigger();
}

absl::Status Server::ReloadConfig() {
  absl::Status status = parts_->ReloadConfig();
  parts_->metrics->CountReload(Reloadable::kConfig, status.ok());
  return status;
}

absl::Status Server::ReplaceConfig(const v1::Config& config,
                                   const std::set<std::string>& relisted) {
  LADLE_RETURN_IF_ERROR(parts_->catalog.Replace(config, relisted));
  parts_->budget->Settle();
  return absl::OkStatus();
}

void Server::Drain(absl::Duration limit) {
  LOG(INFO) << "draining, for up to " << limit;
  const absl::Time deadline = absl::Now() + limit;
  parts_->SetServing(false);
  parts_->gate.Close();
  parts_->open_streams.WaitUntilEmpty(deadline);
  parts_->gate.WaitForCalls(deadline);
  LOG_IF(WARNING, absl::Now() >= deadline && limit > absl::ZeroDuration())
      << "ending the calls that outlasted --drain-seconds";
  CancelAllRequests();
  parts_->data_port.server->Shutdown(std::chrono::system_clock::now() + kGoodbye);
}

}  // namespace ladle
