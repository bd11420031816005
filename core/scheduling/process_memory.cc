#include "core/scheduling/process_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/scheduling/control_groups.h"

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

size_t HeldBytes() {
  // The kernel counts all mapped files together, and the program's own are smaller than this.
  constexpr size_t kProgramBytes = 128 << 20;
  static const int status = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  char text[8192];
  const std::string_view lines(text, std::max<ssize_t>(pread(status, text, sizeof text, 0), 0));
  const std::pair<std::string_view, std::string_view> around = absl::StrSplit(lines, "RssFile:");
  size_t kibibytes = 0;
  if (!absl::SimpleAtoi(around.second.substr(0, around.second.find("kB")), &kibibytes))
    kibibytes = 0;
  const size_t resident = ResidentBytes();
  const size_t indexes = std::max(kibibytes << 10U, kProgramBytes) - kProgramBytes;
  return resident - std::min(resident, indexes);
}

size_t AvailableMemory(const std::filesystem::path& root) {
  const size_t physical = sysconf(_SC_PHYS_PAGES) * getpagesize();
  return std::min(physical, MemoryLimit(root).value_or(physical));
}

}  // namespace ladle
