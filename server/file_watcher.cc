#include "server/file_watcher.h"

#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "core/base/choices.h"

namespace ladle {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(250);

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

FileWatcher::FileWatcher(FileStamps known, std::function<void()> on_change)
    : thread_(&FileWatcher::Watch, this, std::move(known), std::move(on_change)) {}

FileWatcher::~FileWatcher() {
  const absl::MutexLock lock(mu_);
  triggered_ = stopping_ = true;
}

void FileWatcher::Trigger() {
  const absl::MutexLock lock(mu_);
  triggered_ = true;
}

void FileWatcher::Watch(FileStamps known, const std::function<void()>& on_change) {
  for (FileStamps previous = known;;) {
    bool triggered = false;
    {
      const absl::MutexLock lock(mu_);
      mu_.AwaitWithTimeout(absl::Condition(&triggered_), kPollInterval);
      if (stopping_) return;
      triggered = std::exchange(triggered_, false);
    }
    FileStamps now = StampsOf(KeysOf(known));
    if (triggered || (now != known && now == previous)) {
      known = now;
      on_change();
    }
    previous = std::move(now);
  }
}

}  // namespace ladle
