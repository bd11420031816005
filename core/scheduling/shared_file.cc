#include "core/scheduling/shared_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <new>
#include <string>

namespace ladle {
namespace {

std::atomic<rlim_t> open_files = 0;

bool LimitsAllow(size_t bytes) {
  rlimit descriptors = {};
  rlimit file_size = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  getrlimit(RLIMIT_FSIZE, &file_size);
  // Shards may take half of the descriptors, and connections need some too. A file that is too
  // large would end the process with a signal.
  return open_files < descriptors.rlim_cur / 4 && bytes <= file_size.rlim_cur;
}

// A lock belongs to one opening of a file, so the other process needs its own. Negative on failure.
int OpenAndLock(int descriptor) {
  const std::string path = "/proc/self/fd/" + std::to_string(descriptor);
  const int opened = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (opened < 0 || flock(opened, LOCK_SH | LOCK_NB) == 0) return opened;
  close(opened);
  return -1;
}

bool IsLocked(int descriptor) { return flock(descriptor, LOCK_EX | LOCK_NB) != 0; }

// Linux keeps a lock for as long as the file is mapped. Under a sandbox that imitates it and does
// not, a batch that a trainer is using would be taken for unused and wiped.
bool MappingKeepsLock(int descriptor) {
  const int opened = OpenAndLock(descriptor);
  if (opened < 0) return false;
  void* mapped = mmap(nullptr, 1, PROT_READ, MAP_SHARED, opened, 0);
  close(opened);
  if (mapped == MAP_FAILED) return false;
  const bool kept = IsLocked(descriptor);
  munmap(mapped, 1);
  return kept;
}

bool SendDescriptor(int socket, int descriptor) {
  char byte = 0;
  iovec content = {&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {};
  msghdr message = {};
  message.msg_iov = &content;
  message.msg_iovlen = 1;
  message.msg_control = control;
  message.msg_controllen = sizeof control;
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof descriptor);
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

}  // namespace

std::unique_ptr<SharedFile> SharedFile::Create(size_t bytes) {
  if (!LimitsAllow(bytes)) return nullptr;
  const int descriptor = memfd_create("ladle-batch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (descriptor < 0) return nullptr;
  std::unique_ptr<SharedFile> file(new SharedFile(descriptor, bytes));
  ++open_files;
  if (ftruncate(descriptor, bytes) != 0 ||
      fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      !MappingKeepsLock(descriptor)) {
    return nullptr;
  }
  return file;
}

SharedFile::~SharedFile() {
  if (!on_loan_ || !IsHeld()) {
    // Past the end too, or a last page that is only partly used would stay.
    fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, bytes_ + getpagesize());
  }
  close(descriptor_);
  --open_files;
}

void SharedFile::MapOver(uint8_t* address) const {
  if (mmap(address, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor_, 0) ==
      MAP_FAILED) {
    throw std::bad_alloc();
  }
  madvise(address, bytes_, MADV_HUGEPAGE);
}

bool SharedFile::SendTo(int socket) const {
  const int theirs = OpenAndLock(descriptor_);
  if (theirs < 0) return false;
  const bool sent = SendDescriptor(socket, theirs);
  close(theirs);
  return sent;
}

bool SharedFile::IsHeld() const { return IsLocked(descriptor_); }

}  // namespace ladle
