#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"

namespace ladle {

class File;

// Keeps the files that share it from holding more than so many descriptors. Thread-safe.
class DescriptorBudget {
 public:
  explicit DescriptorBudget(size_t max_open) : max_open_(max_open) {}

  // Half of the process's open-file limit, leaving the rest for connections.
  static size_t DefaultLimit();

 private:
  friend class File;

  // Notes that `file` was opened, and closes the one opened longest ago if that is one too many.
  void Admit(std::weak_ptr<const File> file);

  const size_t max_open_;
  absl::Mutex mu_;
  std::deque<std::weak_ptr<const File>> open_ ABSL_GUARDED_BY(mu_);
};

// A file that is reopened whenever its descriptor was taken away. Thread-safe. Errors do not
// name the file: the caller knows the place more exactly.
class File : public std::enable_shared_from_this<File> {
 public:
  // For reading only.
  static absl::StatusOr<std::shared_ptr<const File>> Open(std::string path,
                                                          std::shared_ptr<DescriptorBudget> budget);
  // For reading and, where that is permitted, writing. The file is opened when first used, and
  // created by the first write. It has no size() or version().
  static std::shared_ptr<const File> ForUpdate(std::string path,
                                               std::shared_ptr<DescriptorBudget> budget);

  const std::string& path() const { return path_; }
  // As they were when the file was first opened. Any write to the file changes `version`.
  uint64_t size() const { return size_; }
  const std::string& version() const { return version_; }

  // Fills `buffer`, or as much of it as the file allows, and returns the number of bytes read.
  absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> buffer) const;

  // Starts fetching a range in the background, so that a later read need not wait for the disk.
  void Prefetch(uint64_t offset, size_t bytes) const;

  absl::Status WriteAt(uint64_t offset, std::string_view bytes) const;
  // Cuts off what lies beyond `max_bytes`, if it can.
  void ShrinkTo(uint64_t max_bytes) const;

 private:
  friend class DescriptorBudget;
  class Descriptor;

  File(std::string path, std::shared_ptr<DescriptorBudget> budget)
      : path_(std::move(path)), budget_(std::move(budget)) {}

  absl::StatusOr<std::shared_ptr<const Descriptor>> Acquire(bool create = false) const;

  const std::string path_;
  const std::shared_ptr<DescriptorBudget> budget_;
  bool for_update_ = false;
  uint64_t size_ = 0;
  std::string version_;
  mutable absl::Mutex mu_;
  // Shared with reads in progress, so that closing never pulls it from under them.
  mutable std::shared_ptr<const Descriptor> descriptor_ ABSL_GUARDED_BY(mu_);
};

// Reads a small file, or a pipe, to its end. Errors name the file.
absl::StatusOr<std::string> ReadWholeFile(const std::string& path, size_t max_bytes);

}  // namespace ladle
