// Objects in S3 and Google Cloud Storage. Nothing is loaded or contacted until one of these is
// called.

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/storage/file_system.h"

namespace ladle {

// One level includes its subfolders, whose paths end in a slash.
enum class Depth { kOneLevel, kTree };

struct ObjectQuery {
  // What the paths start with, such as "s3://bucket/folder/" or "s3://bucket/folder/train-".
  std::string prefix;
  Depth depth = Depth::kOneLevel;
  // If set, the listing starts at about this path: it may or may not be included.
  std::string from = {};
  int page_size = 1000;
  // ObjectPage::next of the page before.
  std::string page = {};
};

struct ObjectPage {
  // An object whose name ends in a slash is the mark that some tools leave for a folder.
  std::vector<FileInfo> objects = {};
  // Empty on the last page. Any page may have no objects.
  std::string next = {};
};

enum class IfExists { kReplace, kFail };

// The clouds' clients. They live in a module of their own, because merely loading their libraries
// slows the server's start. Thread-safe; each call makes its requests on the calling thread.
//
// Errors do not name the object. They are UNAVAILABLE when the bucket could not be reached or
// refused the credentials in several tries, and when the call was cancelled (see cancel.h).
class ObjectStore {
 public:
  // Loads the module on first use. The store lasts until the process exits.
  static absl::StatusOr<ObjectStore*> Get();

  virtual ~ObjectStore() = default;

  // These two give an object the same version.
  virtual absl::StatusOr<FileInfo> Stat(const std::string& path) = 0;
  virtual absl::StatusOr<ObjectPage> List(const ObjectQuery& query) = 0;

  // How the object's `checksum` was made, as checksums.h names the methods. Empty if it cannot be
  // made again from the content. May take a request.
  virtual absl::StatusOr<std::string> ChecksumMethodOf(const FileInfo& object) = 0;

  // Opening makes no request. Any number of reads, each within the object, may be under way. Each
  // is one request, and FAILED_PRECONDITION if the object no longer has this version.
  using Reader = std::function<absl::StatusOr<size_t>(uint64_t offset, absl::Span<char> buffer)>;
  virtual absl::StatusOr<Reader> Open(const FileInfo& object) = 0;
  // All of an object in one request. OUT_OF_RANGE if it has more than `max_bytes`.
  virtual absl::StatusOr<std::string> Load(const std::string& path, size_t max_bytes) = 0;

  // The object appears whole or not at all. Of writers that race with IfExists::kFail, one succeeds
  // and the others get ALREADY_EXISTS. Up to 16 MiB take one request.
  virtual absl::Status Write(const std::string& path, IfExists if_exists,
                             FileSystem::Writer write) = 0;
  // It is no error if there is no such object.
  virtual absl::Status Remove(const std::string& path) = 0;
};

// What lies below a folder and starts with `name_start`, sorted by the full paths; nothing if there
// is no such folder. The errors of these three name the folder.
absl::StatusOr<std::vector<FileInfo>> ListBucket(const std::string& folder, Depth depth,
                                                 std::string_view name_start = "");
// The same as Depth::kTree. A listing gives one page after another, so a long one is cut at some of
// the sorted `subfolders` into stretches, which are listed at once.
absl::StatusOr<std::vector<FileInfo>> ListBucketTree(const std::string& folder,
                                                     std::span<const std::string> subfolders,
                                                     int threads);
// One small request, however much the folder holds.
absl::StatusOr<bool> HasObjectsBelow(const std::string& folder);

// NOT_FOUND for a folder too. Errors do not name the object.
absl::StatusOr<FileInfo> StatObject(const std::string& path);

// Each read is one request, with no cache and no reading ahead.
std::shared_ptr<const File> OpenObject(FileInfo info);

// Idle connections that are kept to each bucket.
inline constexpr int kMaxConnections = 256;

}  // namespace ladle

// The module's only export. Requests ask `is_cancelled` on the thread that made them.
extern "C" [[gnu::visibility("default")]] ladle::ObjectStore* LadleObjectStore(
    bool (*is_cancelled)());
