// Preloaded into a server, this makes every disk look like NFS, and notes in the file $READS which
// thread reads each file below $MOUNT.

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" int statfs(const char* path, struct statfs* out) {
  const auto result = static_cast<int>(syscall(SYS_statfs, path, out));
  out->f_type = 0x6969;
  return result;
}

extern "C" ssize_t pread(int descriptor, void* out, size_t bytes, off_t offset) {
  std::array<char, 64> link = {};
  std::array<char, 4096> path = {};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", descriptor);
  if (readlink(link.data(), path.data(), path.size() - 1) > 0 &&
      std::strstr(path.data(), secure_getenv("MOUNT")) == path.data()) {
    std::array<char, 16> thread = {};
    pthread_getname_np(pthread_self(), thread.data(), thread.size());
    const int log = open(secure_getenv("READS"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(log, "%s\n", thread.data());
    close(log);
  }
  return syscall(SYS_pread64, descriptor, out, bytes, offset);
}
