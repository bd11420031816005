#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ladle {

// Memory that another process can map: a file with no name, which /dev/shm does not limit and which
// ends with its last user. Its size is sealed, so nobody can make an access to it fault.
//
// The other process gets the file with a lock on it, which the kernel keeps for as long as that
// process or any of its children has it open or mapped. One that gives up the lock and keeps the
// mapping loses the pages, so no memory outlasts this object unless the lock showed it to be held.
// Not thread-safe.
class SharedFile {
 public:
  // Null if the system has no such files, or if they have their share of the descriptors already.
  static std::unique_ptr<SharedFile> Create(size_t bytes);
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  // Takes the place of the mapping at `address`, which stays the caller's to unmap. Throws
  // std::bad_alloc.
  void MapOver(uint8_t* address) const;

  // Sends a descriptor through a Unix socket, unless that would block.
  bool SendTo(int socket) const;
  // Whether any process that was sent the file still has it.
  bool IsHeld() const;

  // While it is on loan, the content is the other process's, and survives this object.
  bool on_loan() const { return on_loan_; }
  void set_on_loan(bool on_loan) { on_loan_ = on_loan; }

 private:
  SharedFile(int descriptor, size_t bytes) : descriptor_(descriptor), bytes_(bytes) {}

  const int descriptor_;
  const size_t bytes_;
  bool on_loan_ = false;
};

}  // namespace ladle
