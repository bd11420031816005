#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"

namespace ladle {

class LocalFile;
struct Storage;

// Keeps the files that share it from holding more than so many descriptors. Thread-safe.
class DescriptorBudget {
 public:
  explicit DescriptorBudget(size_t max_open) : max_open_(max_open) {}

  // Half of the process's open-file limit, leaving the rest for connections.
  static size_t DefaultLimit();

 private:
  friend class LocalFile;

  // Notes that `file` was opened, and closes the one opened longest ago if that is one too many.
  void Admit(std::weak_ptr<const LocalFile> file);

  const size_t max_open_;
  absl::Mutex mu_;
  std::deque<std::weak_ptr<const LocalFile>> open_ ABSL_GUARDED_BY(mu_);
};

struct FileInfo {
  std::string path;
  uint64_t size = 0;
  // Any write to the file changes its version.
  std::string version = {};
  // Since 1970, by the clock of whatever holds the file.
  int64_t modified_seconds = 0;
  // Of an object's whole content, in its bucket's own words. Empty if the bucket tells none.
  std::string checksum = {};
};

// Bytes on a local disk or in a bucket, readable in any order. Thread-safe. Errors do not name the
// file: the caller knows the place more exactly. Only a bucket's are ever UNAVAILABLE.
class File {
 public:
  static absl::StatusOr<std::shared_ptr<const File>> Open(std::string path, const Storage& storage);
  // An object that a listing or StatFile() has described. Makes no request.
  static std::shared_ptr<const File> OfObject(FileInfo info, const Storage& storage);

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  // As they were when the file was first opened.
  const FileInfo& info() const { return info_; }
  const std::string& path() const { return info_.path; }
  uint64_t size() const { return info_.size; }
  const std::string& version() const { return info_.version; }

  // Fills `buffer`, or as much of it as the file allows, and returns the number of bytes read.
  virtual absl::StatusOr<size_t> ReadAt(uint64_t offset, absl::Span<char> buffer) const = 0;

  // Starts fetching a range in the background, so that a later read of that same range need not
  // wait, even through another File of the same path and version.
  virtual void Prefetch(uint64_t /*offset*/, size_t /*bytes*/) const {}

  // Asks the disk or the bucket again, and gives FileChanged() if reads now come from other
  // content.
  virtual absl::Status CheckUnchanged() const = 0;

 protected:
  explicit File(FileInfo info) : info_(std::move(info)) {}

  FileInfo info_;
};

// This is never a bad record, so `on_error: skip` does not cover it.
absl::Status FileChanged();

// Errors do not name the file.
absl::StatusOr<FileInfo> StatFile(const std::string& path);

// Reads a small file or object, or a pipe, to its end. Errors name the file.
absl::StatusOr<std::string> ReadWholeFile(const std::string& path, size_t max_bytes);

}  // namespace ladle
