#include "server/cli/serve.h"

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "absl/synchronization/notification.h"
#include "core/base/status.h"

namespace ladle {
namespace {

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
  // Blocked before any thread starts, so that only sigwait() sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  static std::atomic<bool> started = false;
  static absl::Notification stop;
  std::thread([stop_signals] {
    int signal = 0;
    sigwait(&stop_signals, &signal);
    // Indexing cannot be interrupted, but leaves nothing half-written in use.
    if (!started) _exit(128 + signal);
    stop.Notify();
  }).detach();
  if (exit_with_stdin) {
    std::thread([] {
      for (char ignored = 0; read(STDIN_FILENO, &ignored, 1) > 0;) {
      }
      kill(getpid(), SIGTERM);
    }).detach();
  }

  LADLE_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server, Server::Start(options));
  started = true;
  if (!server->metrics_address().empty()) {
    std::cout << "metrics on http://" << server->metrics_address() << "/metrics\n";
  }
  std::cout << "serving on " << server->address() << '\n' << std::flush;
  stop.WaitForNotification();
  return absl::OkStatus();
}

}  // namespace ladle
