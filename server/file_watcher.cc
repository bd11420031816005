#include "server/file_watcher.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/choices.h"
#include "core/base/stopwatch.h"

namespace ladle {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(250);
constexpr double kFirstRetrySeconds = 2;
constexpr double kLongestRetrySeconds = 60;

}  // namespace

FileStamps StampsOf(const std::vector<std::string>& paths) {
  FileStamps stamps;
  for (const std::string& path : paths) {
    struct stat info = {};
    if (path.empty()) continue;
    stamps[path] = stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)
                       ? ""
                       : absl::StrCat(info.st_dev, " ", info.st_ino, " ", info.st_size, " ",
                                      info.st_ctim.tv_sec, " ", info.st_ctim.tv_nsec);
  }
  return stamps;
}

FileWatcher::FileWatcher(FileStamps known, std::function<bool()> on_change)
    : thread_(&FileWatcher::Watch, this, std::move(known), std::move(on_change)) {}

FileWatcher::~FileWatcher() {
  const absl::MutexLock lock(mu_);
  triggered_ = stopping_ = true;
}

void FileWatcher::Trigger() {
  const absl::MutexLock lock(mu_);
  triggered_ = true;
}

void FileWatcher::Watch(FileStamps known, const std::function<bool()>& on_change) {
  // Zero after a success.
  double retry_seconds = 0;
  Stopwatch since_call;
  for (FileStamps previous = known;;) {
    bool triggered = false;
    {
      const absl::MutexLock lock(mu_);
      mu_.AwaitWithTimeout(absl::Condition(&triggered_), kPollInterval);
      if (stopping_) return;
      triggered = std::exchange(triggered_, false);
    }
    FileStamps now = StampsOf(KeysOf(known));
    const bool changed = now != known;
    const bool due = retry_seconds > 0 && since_call.Elapsed() >= retry_seconds;
    if (triggered || ((changed || due) && now == previous)) {
      known = now;
      if (changed) retry_seconds = 0;
      retry_seconds =
          on_change() ? 0 : std::clamp(2 * retry_seconds, kFirstRetrySeconds, kLongestRetrySeconds);
      since_call.Lap();
    }
    previous = std::move(now);
  }
}

}  // namespace ladle
