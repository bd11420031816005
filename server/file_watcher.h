#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"

namespace ladle {

// By path, a text that changes whenever the file that the path leads to is written or replaced.
using FileStamps = std::map<std::string, std::string>;
FileStamps StampsOf(const std::vector<std::string>& paths);

// Calls a function, on a thread of its own, when files have changed and then stayed the same for a
// moment. It polls, which unlike inotify sees through symbolic links and works on any file system.
class FileWatcher {
 public:
  // Take `known` before reading the files, so that no change goes unnoticed. While `on_change`
  // returns false it is called again, ever more rarely: the cause may lie outside these files.
  FileWatcher(FileStamps known, std::function<bool()> on_change);
  // Waits for a call in progress.
  ~FileWatcher();

  // Has the function called, change or none.
  void Trigger();

 private:
  void Watch(FileStamps known, const std::function<bool()>& on_change);

  absl::Mutex mu_;
  bool triggered_ ABSL_GUARDED_BY(mu_) = false;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::jthread thread_;
};

}  // namespace ladle
