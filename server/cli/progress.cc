#include "server/cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"

namespace ladle {
namespace {

constexpr double kBarSeconds = 0.1;
constexpr double kLineSeconds = 5;
constexpr int kBarWidth = 20;
constexpr std::string_view kEraseLine = "\r\x1b[K";

size_t TerminalColumns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string name, int64_t total)
    : name_(std::move(name)),
      total_(total),
      on_terminal_(isatty(STDERR_FILENO) == 1),
      next_drawing_(on_terminal_ ? 0 : kLineSeconds) {}

Progress::~Progress() {
  if (on_terminal_) std::cerr << kEraseLine;
}

void Progress::Advance() {
  ++done_;
  const double now = stopwatch_.Elapsed();
  double due = next_drawing_;
  if (now < due || !next_drawing_.compare_exchange_strong(
                       due, now + (on_terminal_ ? kBarSeconds : kLineSeconds))) {
    return;
  }
  const absl::MutexLock lock(mu_);
  Draw();
}

void Progress::Print(std::string_view line) {
  const absl::MutexLock lock(mu_);
  if (on_terminal_) std::cerr << kEraseLine;
  std::cout << line << '\n' << std::flush;
}

void Progress::Draw() {
  const int64_t done = done_;
  const double rate = done / stopwatch_.Elapsed();
  const std::string figures = absl::StrFormat("%d of %d records, %.0f a second, %.0f s left", done,
                                              total_, rate, (total_ - done) / rate);
  if (!on_terminal_) {
    std::cerr << absl::StrFormat("%s: %s\n", name_, figures);
    return;
  }
  const std::string bar(std::min(done, total_) * kBarWidth / total_, '#');
  // A line that wraps could not be erased.
  std::cerr << absl::StrFormat("%s%s", kEraseLine,
                               absl::StrFormat("[%-*s] %s: %s", kBarWidth, bar, figures, name_)
                                   .substr(0, TerminalColumns() - 1));
}

}  // namespace ladle
