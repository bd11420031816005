#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "core/base/status.h"
#include "core/kernels/instruction_set.h"
#include "server/cli/commands.h"
#include "server/cli/flags.h"
#include "server/cli/storage_flags.h"
#include "server/server.h"

namespace ladle {
namespace {

std::atomic<bool> started = false;
sem_t stop_requested;

// A handler rather than sigwait(), because libraries start threads before main() can block signals.
void RequestStop(int signal) {
  // Indexing cannot be interrupted, but leaves nothing half-written in use.
  if (!started) _exit(128 + signal);
  sem_post(&stop_requested);
}

// The soft limit is low only for the sake of select(), which nothing here uses.
void RaiseOpenFileLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

absl::Status Serve(const ServerOptions& options, bool exit_with_stdin) {
  RaiseOpenFileLimit();
  std::signal(SIGPIPE, SIG_IGN);
  sem_init(&stop_requested, 0, 0);
  std::signal(SIGINT, RequestStop);
  std::signal(SIGTERM, RequestStop);
  if (exit_with_stdin) {
    std::thread([] {
      for (char ignored = 0; read(STDIN_FILENO, &ignored, 1) > 0;) {
      }
      RequestStop(SIGTERM);
    }).detach();
  }

  LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Server::Start(options));
  started = true;
  if (!server->metrics_address().empty()) {
    std::cout << "metrics on http://" << server->metrics_address() << "/metrics\n";
  }
  std::cout << "serving on " << server->address() << '\n' << std::flush;
  TEMP_FAILURE_RETRY(sem_wait(&stop_requested));
  return absl::OkStatus();
}

}  // namespace

void AddServe(CLI::App& app, const CustomOps& custom_ops, absl::Status& status) {
  const auto options = std::make_shared<ServerOptions>();
  options->custom_ops = custom_ops;
  CLI::App& command = *app.add_subcommand("serve", "Serve the pipelines of a config file");
  command.add_option("config", options->config_path, "YAML or JSON file")->required();
  command.add_option("--listen", options->listen,
                     "HOST:PORT or unix:PATH; port 0 takes a free one");
  command.add_option("--metrics-listen", options->metrics_listen,
                     "HOST:PORT for Prometheus, or `off`");
  AddThreads(command, options->threads);
  AddStorageFlags(command, options->storage);
  AddSize(command, "--prefetch-bytes", options->prefetch_bytes, "Batch memory for each stream");
  AddSize(command, "--decoded-cache-bytes", options->decoded_cache_bytes,
          "Memory shared by the datasets with cache_decoded");
  command.add_flag("--insecure", options->insecure,
                   "Allow an address beyond loopback, open to anyone who can reach it");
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
  const CLI::Option* with_stdin =
      command.add_flag("--exit-with-stdin", "Stop when standard input is closed");
  command.callback([options, with_stdin, &status] {
    if (options->metrics_listen == "off") options->metrics_listen.clear();
    status = Serve(*options, with_stdin->count() > 0);
  });
}

}  // namespace ladle
