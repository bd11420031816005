#include "core/storage/file.h"

#include "core/base/status.h"
#include "core/storage/cache/cached_file.h"
#include "core/storage/file_system.h"

namespace ladle {

absl::StatusOr<std::shared_ptr<const File>> File::Open(std::string path, const Storage& storage) {
  const FileSystem& system = FileSystem::Of(path);
  LADLE_ASSIGN_OR_RETURN(auto file, system.Open(std::move(path), storage));
  return ReadyForPlans(std::move(file), storage);
}

absl::Status FileChanged() {
  return absl::DataLossError(
      "the file has changed since it was indexed; restart the server to serve the new data");
}

absl::StatusOr<FileInfo> StatFile(const std::string& path) {
  return FileSystem::Of(path).Stat(path);
}

absl::StatusOr<std::string> ReadWholeFile(const std::string& path, size_t max_bytes) {
  return FileSystem::Of(path).ReadWhole(path, max_bytes);
}

}  // namespace ladle
