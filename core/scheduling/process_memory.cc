#include "core/scheduling/process_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace ladle {

size_t ResidentBytes() {
  // Kept open, so that it can still be read when descriptors have run out.
  static const int statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  char text[128];
  const ssize_t length = pread(statm, text, sizeof text, 0);
  const std::vector<std::string_view> columns =
      absl::StrSplit(std::string_view(text, std::max<ssize_t>(length, 0)), ' ');
  size_t pages = 0;
  return columns.size() > 1 && absl::SimpleAtoi(columns[1], &pages) ? pages * getpagesize() : 0;
}

size_t AvailableMemory(const std::filesystem::path& root) {
  size_t least = sysconf(_SC_PHYS_PAGES) * getpagesize();
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() != 3 || !(parts[1].empty() || parts[1] == "memory")) continue;
    const char* file = parts[1].empty() ? "memory.max" : "memory.limit_in_bytes";
    // A container may see its own group at the top, whatever the path says.
    for (auto group = std::filesystem::path(parts[2]).relative_path();;
         group = group.parent_path()) {
      size_t limit = 0;
      if (std::ifstream(root / "sys/fs/cgroup" / parts[1] / group / file) >> limit) {
        least = std::min(least, limit);
      }
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace ladle
