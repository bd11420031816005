#include "core/storage/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"

namespace ladle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinished = ".part";
// No writer that is alive leaves its file untouched for so long.
constexpr std::chrono::hours kAbandonedAfter(24);

// Never UNAVAILABLE, as absl::ErrnoToStatus may give: clients take that as "try again".
absl::Status ErrorAt(const std::string& path, int code) {
  const std::string message = absl::StrCat(path, ": ", std::generic_category().message(code));
  if (code == EEXIST) return absl::AlreadyExistsError(message);
  if (code == ENOENT) return absl::NotFoundError(message);
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
    return absl::ResourceExhaustedError(message);
  }
  return absl::DataLossError(message);
}

absl::Status WriteNewFile(const std::string& draft, const std::string& path, Folder::Writer write) {
  const int number = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (number < 0) return ErrorAt(path, errno);
  const absl::Cleanup closer = [number] { close(number); };
  LADLE_RETURN_IF_ERROR(write([&](std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(::write(number, bytes.data(), bytes.size()));
      if (count < 0) return ErrorAt(path, errno);
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }));
  return fsync(number) == 0 ? absl::OkStatus() : ErrorAt(path, errno);
}

// Not every file system can do this, and those that cannot have no need.
void SyncEntries(const fs::path& folder) {
  const int number = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (number < 0) return;
  fsync(number);
  close(number);
}

// Unlike a rename, a link never replaces. Mounted buckets and SMB shares have no links.
int NameWithoutReplacing(const std::string& draft, const std::string& path) {
  if (link(draft.c_str(), path.c_str()) == 0) return 0;
  if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) return errno;
  if (access(path.c_str(), F_OK) == 0) return EEXIST;
  return rename(draft.c_str(), path.c_str()) == 0 ? 0 : errno;
}

}  // namespace

Folder::Folder(const std::string& path, const fs::path& base, StorageOptions storage)
    : path_(base / path), storage_(std::move(storage)) {}

std::string Folder::PathOf(std::string_view name) const { return fs::path(path_) / name; }

Folder Folder::Subfolder(std::string_view name) const { return {PathOf(name), "", storage_}; }

absl::StatusOr<std::vector<std::string>> Folder::List() const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (!name.starts_with(".") || !name.ends_with(kUnfinished)) {
      names.push_back(std::move(name));
      continue;
    }
    std::error_code gone;
    const fs::file_time_type touched = entry->last_write_time(gone);
    if (!gone && fs::file_time_type::clock::now() - touched > kAbandonedAfter) {
      fs::remove(entry->path(), gone);
    }
  }
  if (error && error.value() != ENOENT) return ErrorAt(path_, error.value());
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::shared_ptr<const File>> Folder::Open(std::string_view name) const {
  return At(PathOf(name), File::Open(PathOf(name), storage_.descriptors));
}

absl::Status Folder::Create(std::string_view name, Writer write) const {
  std::error_code error;
  if (fs::create_directories(path_, error)) SyncEntries(fs::path(path_).parent_path());
  if (error) return ErrorAt(path_, error.value() == EEXIST ? ENOTDIR : error.value());
  const std::string path = PathOf(name);
  // Process ids repeat across containers that share a volume, so the name is random.
  const std::string draft =
      PathOf(absl::StrCat(".", name, ".", std::random_device()(), kUnfinished));
  {
    const absl::Cleanup remover = [&draft] { unlink(draft.c_str()); };
    LADLE_RETURN_IF_ERROR(WriteNewFile(draft, path, write));
    if (const int code = NameWithoutReplacing(draft, path)) return ErrorAt(path, code);
  }
  SyncEntries(path_);
  return absl::OkStatus();
}

absl::Status Folder::Remove(std::string_view name) const {
  std::error_code error;
  fs::remove_all(PathOf(name), error);
  return error && error.value() != ENOENT ? ErrorAt(PathOf(name), error.value()) : absl::OkStatus();
}

}  // namespace ladle
