#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/log/globals.h"
#include "absl/log/log.h"
#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/kernels/instruction_set.h"
#include "server/cli/commands.h"
#include "server/cli/flags.h"
#include "server/cli/json_log.h"
#include "server/cli/owners.h"
#include "server/cli/private_socket.h"
#include "server/cli/storage_flags.h"
#include "server/server.h"

namespace ladle {
namespace {

// After the drain, for threads that are waiting for storage or indexing for a reload.
constexpr int kExitSeconds = 3;

std::atomic<bool> started = false;
std::atomic<bool> stopping = false;
sem_t signalled;

// For signal handlers, which cannot unwind.
[[noreturn]] void ExitAtOnce(int status) {
  RemovePrivateSocket();
  _exit(status);
}

// Handlers rather than sigwait(), because libraries start threads before main() can block signals.
void RequestStop(int signal) {
  // Indexing cannot be interrupted, but leaves nothing half-written in use. A second Ctrl-C is from
  // someone who will not wait for the drain.
  if (!started || (stopping.exchange(true) && signal == SIGINT)) ExitAtOnce(128 + signal);
  sem_post(&signalled);
}

void RequestReload(int) { sem_post(&signalled); }

struct ProcessOptions {
  bool exit_with_stdin = false;
  // Within the 30 s that Kubernetes allows by default.
  int drain_seconds = 20;
  std::string log_format = "text";
  std::string log_level = "info";
};

// The soft limit is low only for the sake of select(), which nothing here uses.
void RaiseOpenFileLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Gives the addresses that are `private` their meaning.
absl::Status ChoosePrivateAddresses(ServerOptions& options) {
  if (options.metrics_listen == "private") {
    // Prometheus's server cannot tell who calls, so the metrics lie at a path that nobody can
    // guess.
    options.metrics_listen = "127.0.0.1:0";
    std::random_device random;
    options.metrics_path = "/";
    for (int i = 0; i < 4; ++i) {
      absl::StrAppend(&options.metrics_path, absl::Hex(random(), absl::kZeroPad8));
    }
    options.metrics_path += "/metrics";
  }
  if (options.listen == "private") {
    LADLE_ASSIGN_OR_RETURN(options.listen, MakePrivateSocketFolder());
  }
  return absl::OkStatus();
}

absl::Status Serve(ServerOptions options, const ProcessOptions& process) {
  RaiseOpenFileLimit();
  std::signal(SIGPIPE, SIG_IGN);
  sem_init(&signalled, 0, 0);
  std::signal(SIGINT, RequestStop);
  std::signal(SIGTERM, RequestStop);
  std::signal(SIGHUP, RequestReload);
  const absl::Cleanup remover = RemovePrivateSocket;
  LADLE_RETURN_IF_ERROR(ChoosePrivateAddresses(options));
  const std::shared_ptr<Owners> owners = process.exit_with_stdin
                                             ? Owners::Watch([] { RequestStop(SIGTERM); })
                                             : std::make_shared<Owners>();

  LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Server::Start(options));
  started = true;
  owners->SetServer(server.get());
  const absl::Cleanup detacher = [&] { owners->SetServer(nullptr); };
  if (!server->probe_address().empty()) {
    std::cout << "probes on " << server->probe_address() << '\n';
  }
  if (!server->metrics_address().empty()) {
    std::cout << "metrics on http://" << server->metrics_address() << options.metrics_path << '\n';
  }
  std::cout << "serving on " << server->address() << '\n' << std::flush;
  LOG(INFO) << "ready";
  while (TEMP_FAILURE_RETRY(sem_wait(&signalled)) == 0 && !stopping) server->Reload();
  std::signal(SIGALRM, [](int) { ExitAtOnce(0); });
  alarm(process.drain_seconds + kExitSeconds);
  server->Drain(absl::Seconds(process.drain_seconds));
  alarm(kExitSeconds);
  // Whoever started the server need not have kept reading its addresses.
  std::cout.clear();
  return absl::OkStatus();
}

void AddSecurityFlags(CLI::App& command, ServerOptions& options) {
  const auto add_file = [&](const std::string& flag, std::string& path, const std::string& help) {
    // An unset shell variable must not quietly turn a protection off.
    command.add_option(flag, path, help)->type_name("FILE")->check([](const std::string& given) {
      return given.empty() ? "the path is empty" : "";
    });
  };
  SecurityOptions& files = options.security;
  add_file("--tls-cert", files.tls_cert, "The server's certificate chain, as PEM");
  add_file("--tls-key", files.tls_key, "Its private key");
  add_file("--tls-client-ca", files.tls_client_ca,
           "Require client certificates that a CA in this file has signed");
  add_file("--token-file", files.token_file, "Tokens that may read, one a line");
  add_file("--write-token-file", files.write_token_file,
           "Tokens that may also write and delete labels");
  command.add_flag(
      "--insecure", options.insecure,
      "Admit all who can connect, other users and machines too, without TLS or tokens");
}

void AddProcessFlags(CLI::App& command, ProcessOptions& process) {
  command
      .add_option("--drain-seconds", process.drain_seconds,
                  "How long calls may take to end after SIGTERM")
      ->check(CLI::Range(0, 86400));
  command.add_option("--log-format", process.log_format, "The form of the log on standard error")
      ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case));
  command.add_option("--log-level", process.log_level, "The least severe lines that are logged")
      ->transform(CLI::IsMember({"info", "warning", "error"}, CLI::ignore_case))
      ->envname("LADLE_LOG_LEVEL");
  command.add_flag("--exit-with-stdin", process.exit_with_stdin,
                   "Stop when standard input is closed");
}

}  // namespace

void AddServe(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto options = std::make_shared<ServerOptions>();
  options->custom_ops = custom_ops;
  CLI::App& command = *app.add_subcommand("serve", "Serve the pipelines of a config file");
  command.footer(
      "A SIZE is a whole number and a unit, such as 1500MiB or 2GB.\n"
      "SIGTERM drains and stops the server. Changed files are read again, as on SIGHUP.\n\n"
      "Examples:\n"
      "  ladle serve config.yaml\n"
      "  ladle serve config.yaml --listen 0.0.0.0:50051 \\\n"
      "    --tls-cert tls.crt --tls-key tls.key --token-file read.tokens");
  command.add_option("config", options->config_path, "A config file, as YAML or JSON")->required();
  command.add_option("--listen", options->listen,
                     "Where trainers connect: HOST:PORT, unix:PATH, or `private` for a new socket. "
                     "Port 0 takes a free one");
  command.add_option("--metrics-listen", options->metrics_listen,
                     "HOST:PORT for Prometheus, `private` for a secret URL on loopback, or `off`");
  command.add_option("--probe-listen", options->probe_listen,
                     "HOST:PORT for health probes alone, in plaintext");
  AddThreads(command, options->threads);
  AddStorageFlags(command, options->storage);
  AddSize(command, "--memory-budget", options->memory_budget,
          "Memory for the whole server; 0 takes 3/4 of the container's or the machine's");
  command.add_option("--max-streams", options->max_streams, "Streams that may be open at once")
      ->check(CLI::Range(1, 1'000'000));
  AddSize(command, "--prefetch-bytes", options->prefetch_bytes, "Batch memory for each stream");
  AddSize(command, "--decoded-cache-bytes", options->decoded_cache_bytes,
          "Memory shared by the datasets with cache_decoded");
  command.add_flag("--strict", options->strict,
                   "Refuse a config unless all its datasets and pipelines work");
  AddSecurityFlags(command, *options);
  const std::vector<std::string> sets = InstructionSets();
  command
      .add_option_function<std::string>(
          "--instruction-set",
          [sets](const std::string& name) {
            LimitInstructionSet(std::ranges::find(sets, name) - sets.begin());
          },
          "The best vector instructions to use; changes only the speed")
      ->transform(CLI::IsMember(sets, CLI::ignore_case))
      ->envname("LADLE_INSTRUCTION_SET");
  const auto process = std::make_shared<ProcessOptions>();
  AddProcessFlags(command, *process);
  command.callback([options, process, &status] {
    if (options->metrics_listen == "off") options->metrics_listen.clear();
    if (options->probe_listen == "off") options->probe_listen.clear();
    if (process->log_format == "json") LogAsJson();
    if (process->log_level == "warning") absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
    if (process->log_level == "error") absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
    status = Serve(*options, *process);
    if (status.ok() || process->log_format == "text") return;
    LOG(ERROR) << status.message();
    throw CLI::RuntimeError(1);
  });
}

}  // namespace ladle
