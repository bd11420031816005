#include "server/cli/json_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "absl/log/globals.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/json_string.h"

namespace ladle {
namespace {

class JsonLog : public absl::LogSink {
 public:
  // Takes over standard error.
  JsonLog() : real_(fdopen(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), "w")) {
    int ends[2];
    if (real_ == nullptr || pipe2(ends, O_CLOEXEC) != 0) return;
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    relay_ = std::thread(&JsonLog::Relay, this, fdopen(ends[0], "r"));
  }

  void Send(const absl::LogEntry& entry) override {
    Write(entry.timestamp(), entry.log_severity(),
          absl::StrCat(entry.source_basename(), ":", entry.source_line()),
          entry.stacktrace().empty() ? entry.text_message() : entry.stacktrace());
  }

  // Passes on the last lines, and gives standard error back.
  void Finish() {
    if (!relay_.joinable()) return;
    dup2(fileno(real_), STDERR_FILENO);
    relay_.join();
  }

 private:
  void Relay(FILE* pipe) {
    for (char line[16 << 10]; std::fgets(line, sizeof line, pipe) != nullptr;) {
      const std::string_view text = absl::StripTrailingAsciiWhitespace(line);
      if (!text.empty()) Write(absl::Now(), absl::LogSeverity::kWarning, "stderr", text);
    }
    std::fclose(pipe);
  }

  void Write(absl::Time time, absl::LogSeverity severity, std::string_view source,
             std::string_view message) {
    if (real_ == nullptr) return;
    const std::string line = absl::StrCat(
        R"({"time":")", absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone()),
        R"(","severity":")", absl::LogSeverityName(severity), R"(","source":)", JsonString(source),
        R"(,"message":)", JsonString(message), "}\n");
    // One call, so that the lines of different threads stay apart.
    std::fwrite(line.data(), 1, line.size(), real_);
    std::fflush(real_);
  }

  FILE* const real_;
  std::thread relay_;
};

// A library's last words are still in the pipe when it aborts.
void LetTheRelayCatchUp(int signal) {
  const timespec moment = {0, 200'000'000};
  nanosleep(&moment, nullptr);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void LogAsJson() {
  // Never destroyed, since libraries' threads may log until the very end.
  static JsonLog& log = *new JsonLog;
  absl::AddLogSink(&log);
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  std::signal(SIGABRT, LetTheRelayCatchUp);
  std::atexit([] { log.Finish(); });
}

}  // namespace ladle
