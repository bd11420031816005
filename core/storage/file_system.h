#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/storage/file.h"
#include "core/storage/listing.h"
#include "core/storage/paths.h"

namespace ladle {

// All that differs between a local disk and a bucket. Most code needs only what is built on this,
// in file.h, listing.h, glob.h and folder.h, where each call's promises are stated. Thread-safe.
class FileSystem {
 public:
  static const FileSystem& Of(std::string_view path) {
    return IsBucketPath(path) ? Buckets() : Local();
  }

  // Whether each call is a request, so that few large ones, or many at once, are far faster.
  virtual bool is_remote() const = 0;

  virtual bool Exists(const std::string& path) const = 0;
  virtual bool IsFolder(const std::string& path) const = 0;
  // The same for all paths that lead to one place, through links or from any working folder.
  virtual std::string RealPath(const std::string& path) const = 0;
  // The entries whose names are `wanted`, in any order. Errors name the folder.
  using NameFilter = absl::FunctionRef<bool(std::string_view name)>;
  virtual absl::StatusOr<std::vector<FolderEntry>> List(const std::string& folder,
                                                        NameFilter wanted) const = 0;
  // Adds what matches, which may be nothing, in any order. Errors name the pattern.
  virtual absl::Status Glob(const std::filesystem::path& base, std::string_view pattern,
                            std::vector<std::string>& paths) const = 0;

  // The errors of these three do not name the file.
  virtual absl::StatusOr<FileInfo> Stat(const std::string& path) const = 0;
  // The file has no cache in front of it, and does not read ahead from a bucket.
  virtual absl::StatusOr<std::shared_ptr<const File>> Open(std::string path,
                                                           const Storage& storage) const = 0;
  // Overwrites a file, and makes its folder if need be. A failure may leave only its start.
  virtual absl::Status Replace(const std::string& path,
                               std::initializer_list<std::string_view> pieces) const = 0;

  // The errors of the rest do.
  virtual absl::StatusOr<std::string> ReadWhole(const std::string& path,
                                                size_t max_bytes) const = 0;
  using Append = absl::FunctionRef<absl::Status(std::string_view bytes)>;
  using Writer = absl::FunctionRef<absl::Status(Append append)>;
  // The file appears whole or not at all, and never replaces another. Of writers that race, one
  // succeeds and the others get ALREADY_EXISTS. In a bucket, up to 16 MiB take one request.
  virtual absl::Status Create(const std::string& path, Writer write) const = 0;
  virtual absl::Status Touch(const std::string& path) const = 0;
  virtual absl::Status Remove(const std::string& path) const = 0;

 protected:
  ~FileSystem() = default;

 private:
  static const FileSystem& Local();
  static const FileSystem& Buckets();
};

}  // namespace ladle
