#include "server/cli/serve.h"

#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "core/base/status.h"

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

}  // namespace

std::string DefaultCacheDir() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing changes the environment.
  const char* cache_home = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (cache_home != nullptr && *cache_home != '\0') return absl::StrCat(cache_home, "/ladle");
  return home != nullptr ? absl::StrCat(home, "/.cache/ladle") : "";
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

}  // namespace ladle
